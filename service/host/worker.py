"""A worker, which searches or reads uploads. It reads calls from standard input and answers on standard output."""

import ctypes
import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, BinaryIO

_NICENESS = 10
_PR_SET_PDEATHSIG = 1


def main() -> None:
    os.nice(_NICENESS)
    # Elsewhere a worker ends when it next finds its pipes closed.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # Whatever a library prints must not end up among the answers.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve(sys.stdin.buffer, answers)
    os._exit(0)


def _serve(calls: BinaryIO, answers: BinaryIO) -> None:
    _answer(answers, pickle.load(calls))
    window = None
    while True:
        function, sent, arguments = pickle.load(calls)
        window = window if sent is None else sent
        _answer(answers, function, window, *arguments)


def _answer(answers: BinaryIO, function: str, *arguments: Any) -> None:
    try:
        answer = pickle.dumps((None, resolve_name(function)(*arguments)), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        # A cluster that is out of reach is no fault of the code.
        if not isinstance(error, OSError):
            traceback.print_exc()
        answer = pickle.dumps((f"a worker failed: {type(error).__name__}: {error}", None))
    answers.write(answer)
    answers.flush()


if __name__ == "__main__":
    main()
