"""Says at once, and not at the first connection, that a client library is missing."""

from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f'the client library is missing. Add it with: pip install "streamfuse[{extra}]"')
