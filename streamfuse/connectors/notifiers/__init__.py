"""The built-in notifiers. They load through an entry point, like anyone else's."""

from streamfuse.plugin import Notifier, hookimpl

STREAMFUSE_API = 2


@hookimpl
def streamfuse_notifiers() -> list[type[Notifier]]:
    # Every process that scores imports this module, and few of them need an HTTP client.
    from streamfuse.connectors.notifiers.alertmanager import Alertmanager
    from streamfuse.connectors.notifiers.webhook import Webhook

    return [Alertmanager, Webhook]
