"""Ctrl-C, or a notebook's stop button, waits for a write that must not be left half done."""

import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def uninterrupted(work: Callable[..., T], *arguments: Any) -> T:
    """The first interrupt takes effect once the work is done. A second does at once."""
    if threading.current_thread() is not threading.main_thread():
        return work(*arguments)
    caught: list[int] = []

    def put_off(number: int, _: object) -> None:
        caught.append(number)
        signal.signal(number, usual)

    usual = signal.signal(signal.SIGINT, put_off) or signal.SIG_DFL
    try:
        return work(*arguments)
    finally:
        signal.signal(signal.SIGINT, usual)
        if caught:
            signal.raise_signal(signal.SIGINT)
