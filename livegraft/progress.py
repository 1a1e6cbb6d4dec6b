"""A progress bar for work in the user's own process, on one line that terminals and notebooks can both redraw."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from livegraft.service.cli.compiling import on_compiling

# Work that ends sooner shows nothing, and the line is redrawn no more often.
_PAUSE_SECONDS = 0.3
_CELLS, _LINE = 24, 79


class _Line:
    def __init__(self) -> None:
        # A notebook paints standard error red.
        self._out = sys.stdout if _in_notebook() else sys.stderr
        self._began = self._drawn = monotonic()

    def draw(self, text: str, share: float | None = None, at_once: bool = False) -> None:
        if at_once or monotonic() >= self._drawn + _PAUSE_SECONDS:
            self._drawn = monotonic()
            bar = "" if share is None else f"  [{'#' * round(_CELLS * min(share, 1)):.<{_CELLS}}] {min(share, 1):.0%}"
            self._write(f"{text}{bar}  {self._drawn - self._began:.0f} s")

    def clear(self) -> None:
        if self._drawn > self._began:
            self._write("", end="\r")

    def _write(self, text: str, end: str = "") -> None:
        print(f"\r{text:<{_LINE}.{_LINE}}", end=end, file=self._out, flush=True)


@contextmanager
def progress_line(is_wanted: bool | None) -> Iterator[Callable[[str, float | None], None]]:
    """Call what it yields with what is being done, and the share that is done. None means: if a person is watching."""
    if not (_in_notebook() or sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield lambda text, share: None
        return
    line = _Line()
    try:
        with on_compiling(lambda count: line.draw(f"First run: compiling kernel {count}", at_once=True)):
            yield line.draw
    finally:
        line.clear()


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules
