"""How much the service takes on, and the account of what it holds."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

# What any request is taken to hold besides its data, so that tiny ones are bounded too.
REQUEST_OVERHEAD = 16 * 2**10

# Of one reading of a log: the usual and the most entries, and how long it may wait for the first.
PAGE, LONGEST_PAGE, LONGEST_WAIT = 1000, 10_000, 30.0
WAIT_POLL_SECONDS = 0.02
# Parsed JSON takes about this many times the room of its text.
PARSED_JSON = 10


@dataclass(frozen=True, kw_only=True)
class Limits:
    deadline: float  # seconds that a probe waits for its other matchers
    shadow_wait: float = 0.0  # seconds that it then waits for shadow matchers
    pending_probes: int  # accepted but not yet answered, for each matcher
    request_bytes: int

    @property
    def json_bytes(self) -> int:
        """Less than for Arrow, since it grows by PARSED_JSON."""
        return self.request_bytes // 4

    @property
    def pending_bytes(self) -> int:
        return 4 * self.request_bytes

    def share(self, probes: int, size: int) -> int:
        """In units of which `full_share` may be held. Sums within it are within both limits."""
        return max(probes * self.pending_bytes, (size + REQUEST_OVERHEAD) * self.pending_probes)

    @property
    def full_share(self) -> int:
        return self.pending_bytes * self.pending_probes


class Quota:
    """Room in lanes that have the same limit. An empty lane takes anything, so nothing waits for ever."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: Counter[str] = Counter()
        self._changed = threading.Condition()

    def take(self, shares: Mapping[str, int], wait: float = 0.0) -> bool:
        def fits() -> bool:
            return all(
                not self._held[lane] or self._held[lane] + share <= self._limit
                for lane, share in shares.items()
            )

        with self._changed:
            taken = self._changed.wait_for(fits, wait)
            if taken:
                self._held.update(shares)
            return taken

    def give_back(self, shares: Mapping[str, int]) -> None:
        with self._changed:
            self._held.subtract(shares)
            self._changed.notify_all()
