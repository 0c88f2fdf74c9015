from hypothesis import given
from hypothesis import strategies as st

from streamfuse.plugin import Alert
from streamfuse.service.cluster.alerts import merge_alert


def alert(firing, **figures):
    state = "firing" if firing else "resolved"
    return Alert(rule="matcher_failure", state=state, matcher="face", sequence=1, message="", figures=figures)


def announced(events):
    known, log = [], []
    for partition, own in events:
        known, news = merge_alert(known, own, partition)
        log += [(each.state, *each.figures.values()) for each in news]
    return log


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans())))
def test_it_is_open_exactly_while_some_partition_has_it_open(events):
    firing, expected = set(), []
    for partition, fires in events:
        before, firing = firing, firing | {partition} if fires else firing - {partition}
        if bool(before) != bool(firing):
            expected.append(("firing" if firing else "resolved", partition))
    assert announced((partition, alert(fires)) for partition, fires in events) == expected


def test_the_first_partition_alone_changes_the_cause():
    events = [(2, "dead"), (0, "stuck"), (0, "silent"), (2, "misaligned")]
    log = announced((partition, alert(True, cause=cause)) for partition, cause in events)
    assert log == [("firing", "dead", 2), ("firing", "misaligned", 2)]


def test_a_move_to_shadow_is_announced_once():
    moves = [(partition, own) for partition in (0, 1) for own in (alert(False), alert(True, shadow=True))]
    log = announced([(0, alert(True)), (1, alert(True)), *moves])
    assert log == [("firing", 0), ("resolved", 0), ("firing", True, 0)]
