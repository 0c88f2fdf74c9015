"""Refuses a matcher that looks like a distance, unless the settings give its direction."""

import re

import pyarrow as pa

from streamfuse.batch.direction import shown_direction
from streamfuse.errors import InputError, SettingsError

DISTANCE = re.compile(
    r"distance|dissimilarit|euclid|hamming|manhattan|mahalanobis|\bdists?\b|^(faiss |flat )?l [12]$"
)
# As in neg_distance, or hamming_similarity.
TURNED = re.compile(r"\b(neg|negated|negative|minus|inv|inverse|inverted|sim|similarity)\b")


def check_name(name: str) -> None:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    if DISTANCE.search(words) and not TURNED.search(words):
        raise SettingsError(f"The matcher {name!r} is named like a distance. {how_to_declare(name)}")


def check_shown(field: pa.Field) -> None:
    """For a stream whose plan was made before this column came."""
    if shown_direction(field) == "distance":
        raise InputError(
            f"The input marks {field.name!r} as a distance, but the stream takes its higher scores as "
            f"better. {how_to_declare(field.name)}"
        )


def how_to_declare(name: str) -> str:
    return (
        f'Set its direction to "distance" if lower scores are better (--distance {name}), or to '
        f'"similarity" if higher ones are (--similarity {name}).'
    )
