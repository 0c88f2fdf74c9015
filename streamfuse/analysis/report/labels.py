"""Names cut to fit a plot."""

from collections.abc import Iterable


def short_labels(names: Iterable[str], length: int) -> list[str]:
    """Each keeps the part that tells it from the others.

    >>> short_labels(["arcface_resnet100_glint360k_v1", "arcface_resnet100_glint360k_v2", "iris"], 16)
    ['arcfa…int360k_v1', 'arcfa…int360k_v2', 'iris']
    """
    full = list(names)
    labels = [_shortened(name, [other for other in full if other != name], length) for name in full]
    return [
        f"{label} ({place})" if labels.count(label) > 1 else label for place, label in enumerate(labels, 1)
    ]


def _shortened(name: str, others: list[str], length: int) -> str:
    if len(name) <= length:
        return name
    shared = max((_shared_start(name, other) for other in others), default=0)
    if shared < length - 3:
        return f"{name[: length - 1]}…"
    head = length // 3
    room = length - head - 1
    start = min(shared - 2, len(name) - room)
    rest = name[start:]
    return f"{name[:head]}…{rest if len(rest) <= room else rest[: room - 1] + '…'}"


def _shared_start(name: str, other: str) -> int:
    differences = (
        place for place, (own, theirs) in enumerate(zip(name, other, strict=False)) if own != theirs
    )
    return next(differences, min(len(name), len(other)))
