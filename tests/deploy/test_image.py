"""What can be said of the image without building it."""

import re
import tomllib

import ray.scripts.scripts

from tests.deploy.manifests import parsed
from tests.support.programs import DEPLOY

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def test_the_entry_script_uses_real_commands():
    lines = re.findall(r"\bray ([\w-]+) ([^;\n]+)", (DEPLOY / "serve-on-ray").read_text())
    assert [name for name, _ in lines] == ["health-check", "start"]
    for name, arguments in lines:
        assert parsed(ray.scripts.scripts.cli.commands[name], arguments.split())["address"] == '"$head"'


def test_it_has_every_extra_that_a_service_can_use():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    extras = re.search(r"/source\[(.*?)\]", DOCKERFILE)[1].split(",")
    assert set(extras) == project["optional-dependencies"].keys() - {"dev"}


def test_no_package_is_pinned_twice():
    """A package that the project comes to need must leave the image's list, or the two will drift apart."""
    own, image = (
        {re.sub("[-_.]", "-", name).lower() for name in re.findall(r"(?m)^(\S+)==", path.read_text())}
        for path in (DEPLOY.parent / "constraints.txt", DEPLOY / "constraints.txt")
    )
    assert "ray" in own
    assert "aiohttp" in image
    assert not own & image
