"""Progress bars and text for a person at a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from livegraft.service.cli.compiling import on_compiling

COMPILING = "Loading kernels"
_FIRST_RUN = "First run: compiling for this machine, which takes about half a minute"


def printable(text: object) -> str:
    """One line with no control characters, so that a column name cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_all(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def note(text: str) -> None:
    """For the person, not for whatever reads the command's output."""
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def progress(doing: str, total: int | None = None, at_first: str = "") -> Iterator[Callable[[int], None]]:
    """Draws a bar if standard error is a terminal. Call what it yields with each further amount done."""
    if not sys.stderr.isatty():
        with on_compiling(lambda count: note(_FIRST_RUN) if count == 1 else None):
            yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(at_first or printable(doing), total=total)
        with on_compiling(lambda count: bar.update(task, description=f"First run: compiling kernel {count}")):
            yield lambda done: bar.update(task, advance=done, description=printable(doing))
