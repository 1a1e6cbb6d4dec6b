"""The processes that run search rounds and read uploads. Each has a deadline, and is replaced alone when it fails.

Pickles pass only through the pipes between the server and its own children.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from livegraft.intake.errors import Refused
from livegraft.service.host.threads import background_threads

# For each call at an effort of 1. A round usually takes under a second.
ROUND_SECONDS = 30.0
# A cluster's workers may first have to compile their kernels.
CLUSTER_ROUND_SECONDS = 120.0
START_SECONDS = 600.0
# Past this, more islands on the same rows mostly find the same subnets.
MAX_SHARDS = 16

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"), "1"
)


class WorkerFailed(Exception):
    def __init__(self, why: str, exit_code: int | None = None) -> None:
        super().__init__(why)
        self.exit_code = exit_code


class Worker:
    """One process, and the thread that talks to it. See `service.host.worker` for the other side."""

    def __init__(self, first_call: str) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._first_call = first_call
        # Linux ends the process when the thread that started it ends, so that thread is ours alone.
        self._thread = background_threads(1, "worker")
        self._started: asyncio.Task[Any] | None = None

    def start(self) -> asyncio.Task[Any]:
        if self._started is None:
            self._started = asyncio.create_task(self._start())
            # A failure is reported by the first round that needs this worker.
            self._started.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._started

    async def call(self, function: str, window: Any, arguments: tuple[Any, ...], seconds: float) -> Any:
        """Runs `function(window, *arguments)`, named as "module:name". None is the window sent last."""
        try:
            await self.start()
            return await self._exchange((function, window, arguments), seconds)
        except BaseException:
            self.end()
            raise

    async def close(self) -> None:
        self.end()
        await asyncio.to_thread(self._thread.shutdown)

    async def _start(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._spawn))
        await self._exchange(self._first_call, START_SECONDS)

    def _spawn(self) -> None:
        environment = {key: value for key, value in os.environ.items() if not key.endswith("_TOKEN")}
        self.process = subprocess.Popen(
            # -P and the server's own path: a folder named `service` where it was started is not our code.
            [sys.executable, "-P", "-m", "livegraft.service.host.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            # Ctrl-C is for the server. A session of its own would cancel the low priority on Linux.
            process_group=0,
        )

    async def _exchange(self, message: Any, seconds: float) -> Any:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(self._thread.submit(self._talk, message))
        except TimeoutError:
            raise WorkerFailed(f"a worker gave no answer in {seconds:g} s, and was replaced") from None

    def _talk(self, message: Any) -> Any:
        process = self.process
        assert process is not None and process.stdin is not None and process.stdout is not None
        try:
            pickle.dump(message, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            error, result = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()
            code = process.wait()
            raise WorkerFailed(f"a worker ended with code {code}, and was replaced", code) from None
        if error is not None:
            raise WorkerFailed(error)
        return result

    def end(self) -> None:
        """The next call starts a new process."""
        if self._started is not None:
            self._started.cancel()
            self._started = None
        # Killing it frees the thread, which may be waiting for an answer.
        if (process := self.process) is not None:
            process.kill()
        self._thread.submit(self._reap)

    def _reap(self) -> None:
        if (process := self.process) is not None:
            self.process = None
            process.kill()
            with suppress(OSError), process:
                pass


class Workers:
    """With a scheduler, each worker only passes its rounds on, so that Dask stays out of the server."""

    def __init__(self, count: int | None, scheduler: str | None) -> None:
        if count is None:
            count = 1 if scheduler else max(1, _cores() - 1)
        if count and scheduler and find_spec("distributed") is None:
            raise Refused("--scheduler needs Dask: install livegraft with its `cluster` extra")
        self.count = count
        self.round_seconds = CLUSTER_ROUND_SECONDS if scheduler else ROUND_SECONDS
        self._scheduler = scheduler
        first_call = (
            "livegraft.service.host.cluster:configure" if scheduler else "livegraft.evolver.rounds:compile_kernels"
        )
        self.all = [Worker(first_call) for _ in range(count)]
        self._free = list(self.all)

    @property
    def free(self) -> int:
        return len(self._free)

    def start(self) -> None:
        """Starts one. The others start with their first round, so an idle server stays small."""
        for worker in self.all[:1]:
            worker.start()

    def take(self, count: int) -> list[Worker]:
        count = 1 if self._scheduler else min(count, MAX_SHARDS)
        team, self._free = self._free[:count], self._free[count:]
        return team

    def give_back(self, team: list[Worker]) -> None:
        """Empties the list, so that doing it twice is harmless."""
        self._free[:0] = team
        team.clear()

    async def run_round(self, team: list[Worker], window: Any, request: Any, patience: float) -> Any:
        """One shard for each of the team. Raises WorkerFailed."""
        seconds = self.round_seconds * patience
        first = team[0]
        if self._scheduler:
            return await first.call(
                "livegraft.service.host.cluster:run_round", window, (request, self._scheduler), seconds
            )
        if len(team) == 1:
            return await first.call("livegraft.evolver.rounds:run_round", window, (request,), seconds)
        calls = [
            worker.call("livegraft.evolver.rounds:explore", window, (request, shard, len(team)), seconds)
            for shard, worker in enumerate(team)
        ]
        findings = await asyncio.gather(*calls, return_exceptions=True)
        for each in findings:
            if isinstance(each, BaseException):
                raise each
        return await first.call("livegraft.evolver.rounds:conclude", None, (request, findings), seconds)

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self.all))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
