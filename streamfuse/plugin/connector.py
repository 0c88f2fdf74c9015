"""What sources and sinks share: a lasting name, and secrets that stay out of messages."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from pydantic import Field, SecretStr

from streamfuse.errors import SettingsError
from streamfuse.plugin.method import Method


class Connector(Method):
    """The store keeps its position under its `label`, and nothing of its options."""

    id: str | None = Field(None, min_length=1, description="its name in the store, logs and metrics")

    @property
    def channel(self) -> str:
        """Its topic, subject or the like. It is logged and stored, so it must hold no secret."""
        return ""

    @property
    def label(self) -> str:
        return self.id or f"{self.name}:{self.channel}".removesuffix(":")

    def secrets(self) -> Iterator[str]:
        """Texts that must not be logged. By default, the options of type `SecretStr`."""
        return (value.get_secret_value() for _, value in self if isinstance(value, SecretStr))


def check_labels(connectors: Iterable[Connector]) -> None:
    for (kind, label), count in Counter((own.kind, own.label) for own in connectors).items():
        if count > 1:
            raise SettingsError(f"Two {kind}s are called {label}. Tell them apart with the option id=NAME.")


def safe_reason(error: BaseException, owner: Method) -> str:
    """An error from a client library, fit for a log."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    secrets = filter(None, owner.secrets()) if isinstance(owner, Connector) else ()
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "<secret>")
    return re.sub(r"\w+://\S+", "<URL>", text)[:300]
