from html.parser import HTMLParser

import pytest

from streamfuse.analysis.report import Figure, Section, Table, write_report


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


def write(path, name):
    def draw(axes):
        axes.plot([0, 1], label=name)
        axes.set_xlabel(name)

    write_report(path, name, [Section(name, [name, Table([name], [[name]], name), Figure(name, draw)])])
    return path


@pytest.mark.parametrize(
    "name", ["</svg><script>alert(1)</script>", r"$\frac{a$ & {{ 7 * 7 }}", "_虹膜", "_children"]
)
def test_users_text_stays_text_everywhere(tmp_path, name):
    page = Page(write(tmp_path / "page.html", name))
    assert "script" not in page.tags
    # The page title twice, the section's twice, the paragraph, three in the table, the caption, and two in
    # each of the figure's two drawings.
    assert page.texts.count(name) == 13


def test_the_same_figures_give_the_same_page(tmp_path):
    assert write(tmp_path / "a.html", "face").read_bytes() == write(tmp_path / "b.html", "face").read_bytes()
