"""One alert for a fault that several partitions see."""

from dataclasses import asdict, replace

from streamfuse.monitor.alerts import Open, identity, is_shadow, resolution
from streamfuse.plugin import Alert


def in_partition(alert: Alert, partition: int) -> Alert:
    return replace(alert, figures={**alert.figures, "partition": partition})


def merge_alert(known: Open, alert: Alert, partition: int) -> tuple[Open, list[Alert]]:
    """The stream's open alerts after a partition's, and what to announce. Each lists its `partitions`.

    An alert fires with the first partition and resolves with the last. Its cause is the one that the first
    of them gives, so that partitions which differ about it do not take turns.
    """
    alert = in_partition(alert, partition)
    found = next((own for own in known if identity(own) == identity(vars(alert))), None)
    if found is None:
        opened = alert.state == "firing"
        return ([*known, {**asdict(alert), "partitions": [partition]}], [alert]) if opened else (known, [])
    firing = {name: value for name, value in found.items() if name != "partitions"}
    partitions, news = found["partitions"], []
    if alert.state == "resolved":
        partitions = [own for own in partitions if own != partition]
        if not partitions:
            return [own for own in known if own is not found], [alert]
    else:
        partitions = list(dict.fromkeys([*partitions, partition]))
        if is_shadow(vars(alert)) != is_shadow(firing):
            ended = resolution(firing, alert.sequence, f"The mode of {alert.matcher} has changed.")
            news = [in_partition(ended, partition), alert]
        elif partition == partitions[0] and alert.figures.get("cause") != firing["figures"].get("cause"):
            news = [alert]
    updated = {**(asdict(alert) if news else firing), "partitions": partitions}
    return [updated if own is found else own for own in known], news
