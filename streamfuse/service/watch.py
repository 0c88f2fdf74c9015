"""Whether the scoring thread hangs. Python cannot stop a thread, so the service can only say so, and end."""

import sys
import time
from threading import Thread

from streamfuse.runtime.deadline import DEADLINE_VARIABLE, read_deadline

# One step of this length makes the service unready, as does half the deadline.
UNREADY_SECONDS = 10.0


class Watch:
    """Times one thread's steps. Any thread may ask, and never waits."""

    def __init__(self) -> None:
        self._deadline = read_deadline()
        self._since: float | None = None
        self._expired = False

    def clock(self, running: bool) -> None:
        self._since = time.monotonic() if running else None

    @property
    def seconds(self) -> float:
        """That the present step has taken."""
        since = self._since
        return 0.0 if since is None else time.monotonic() - since

    @property
    def expired(self) -> bool:
        """Once true, it stays so."""
        if self.seconds > self._deadline:
            self._expired = True
        return self._expired

    @property
    def complaint(self) -> str | None:
        if self.expired:
            return f"Scoring has hung for over {self._deadline:g} s (see {DEADLINE_VARIABLE})."
        if (seconds := self.seconds) > min(UNREADY_SECONDS, self._deadline / 2):
            return f"Scoring has been at one step for {seconds:.0f} s. A plugin may hang."
        return None


def place_of(thread: Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "its end"
