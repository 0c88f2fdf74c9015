"""The errors that a user can put right. Each carries one complete message."""

from collections.abc import Iterable
from difflib import get_close_matches


class StreamfuseError(Exception):
    """The base of every error that streamfuse raises on purpose."""


class InputError(StreamfuseError, ValueError):
    """A batch, file or request is malformed or past a limit."""


class ConflictError(InputError):
    """The input contradicts what was already said about the same probe."""


class SettingsError(StreamfuseError, ValueError):
    """An option, config file or model is wrong, or does not fit the input."""


class PluginError(StreamfuseError):
    """A plugin failed, or broke the contract of its base class."""


class StorageError(StreamfuseError):
    """An output directory cannot be used or written. What was committed before is safe."""


class FencedError(StorageError):
    """Another process has taken the stream over, so this one may write no more."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "there is no such name"."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(name[:1000].casefold(), by_folded, n=1)  # it takes 40 bytes for each letter
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {', '.join(sorted(by_folded.values())) or 'nothing'}."
