"""What can be done about the memory that gRPC takes before Python sees a message."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from streamfuse.service.account import Account, Hold, Lane
from streamfuse.service.refusals import BusyError

# A read in which the process grows by less than this is waiting for a client with nothing to send.
GROWTH_BYTES, GROWTH_SECONDS = 2**18, 0.2

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_large_buffers() -> None:
    """glibc would map fresh pages for each gRPC message, which costs more than the transfer itself."""
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        _GLIBC.mallopt(mmap_threshold, 32 * 2**20)
        _GLIBC.mallopt(trim_threshold, 128 * 2**20)


def return_free_buffers() -> None:
    """After a refusal for lack of room. glibc would keep them apart for each thread."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def turn_to_read(account: Account, expected: int, cancelled: Callable[[], bool]) -> Iterator[None]:
    """A batch cannot be measured before it is read, so streams that expect large ones take turns."""
    hold = Hold()

    def keep_while_growing(before: int) -> None:
        if (now := psutil.Process().memory_info().rss) - before > GROWTH_BYTES:
            account.expect_progress(hold, partial(keep_while_growing, now), GROWTH_SECONDS)
        else:
            account.release(hold)

    try:
        if account.lane_for(expected) is Lane.LARGE:
            while not (hold.size or cancelled()):
                with suppress(BusyError):
                    account.take(hold, expected, Lane.ARRIVING, GROWTH_SECONDS)
            keep_while_growing(0)
        yield
    finally:
        account.release(hold)
