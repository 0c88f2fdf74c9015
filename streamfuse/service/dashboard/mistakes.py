"""Tells an operator's mistakes from the refusals that cost a producer its probes."""

from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamfuse.service.http.middleware import OPEN_PATHS

# A browser that has yet to sign in, or a mistyped address, loses no probes.
HARMLESS = ("401", "403", "404", "405")
INPUT_PATHS = ("/v1/probes", "/v1/labels")


@dataclass
class Mistakes:
    """Refusals on other routes, as of a mistyped name. Whoever asked was told, and nothing is lost."""

    count: int = 0

    def losses(self, refusals: dict[str, int]) -> int:
        return sum(count for status, count in refusals.items() if status not in HARMLESS) - self.count


class MistakesMiddleware:
    def __init__(self, app: ASGIApp, mistakes: Mistakes) -> None:
        self._app, self._mistakes = app, mistakes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            status = message.get("status", 200)
            self._mistakes.count += status >= 400 and str(status) not in HARMLESS
            await send(message)

        # The health checks' refusals are not counted in the first place.
        await self._app(scope, receive, send if scope["path"] in (*INPUT_PATHS, *OPEN_PATHS) else counting)
