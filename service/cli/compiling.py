"""What a command does when it finds that kernels must be compiled."""

import logging
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_COMPILE_SEARCH = "from livegraft.evolver.rounds import compile_kernels; compile_kernels()"


class _Counter(logging.Handler):
    def __init__(self, tell: Callable[[int], None]) -> None:
        super().__init__()
        self._tell, self._count = tell, 0

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        self._tell(self._count)


@contextmanager
def on_compiling(tell: Callable[[int], None]) -> Iterator[None]:
    """Calls `tell` with a running count whenever a kernel is not in the cache."""
    logger, counter = logging.getLogger("livegraft.builder.code_cache"), _Counter(tell)
    with ExitStack() as afterwards:
        afterwards.callback(logger.setLevel, logger.level)
        afterwards.callback(logger.removeHandler, counter)
        logger.setLevel(logging.INFO)
        logger.addHandler(counter)
        yield


@contextmanager
def search_compiled_aside() -> Iterator[None]:
    """If the cache lacks a kernel, a second process fills it with the search's kernels meanwhile."""
    with ExitStack() as running:

        def start(count: int) -> None:
            if count == 1:
                # Whatever it fails to do, this process does itself when it gets there.
                command = [sys.executable, "-P", "-c", _COMPILE_SEARCH]
                running.callback(running.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

        with on_compiling(start):
            yield
