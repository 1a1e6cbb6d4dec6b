"""Threads that give way to the event loop."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def background_threads(count: int, name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, name, initializer=_give_way)


def _give_way() -> None:
    """A thread that the event loop wakes would take its core at once. This one waits, and keeps its full share."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
