"""A search round on a Dask cluster. This runs in a local worker, never in the server.

Any failure ends that worker, so its successor begins with a fresh connection.
"""

import logging
from dataclasses import replace
from functools import cache, partial
from typing import Any

from distributed import Client

from livegraft.evolver.rounds import conclude, explore
from livegraft.service.host.workers import MAX_SHARDS

_CONNECT_SECONDS = 5
# Dask itself takes minutes to give up on a worker that has stopped answering.
_SILENT_SECONDS = 10


def configure() -> None:
    """Failures become events; Dask need not print them as well."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)


def run_round(window: Any, request: Any, address: str) -> Any:
    client = _connect(address)
    workers = _responsive(client)[:MAX_SHARDS]
    if not workers:
        raise ConnectionError(f"the scheduler at {address} has no workers")
    if window.history:
        # The history is in this machine's store, which the cluster cannot read.
        window = replace(window, history=partial(replace, window.history()))
    # Tasks name the window by its key, so each worker fetches it once. Dask's `broadcast` would race with its own
    # memory manager, which drops the copies that no task needs yet.
    shared, asked = client.scatter([window, request], workers=workers[:1], hash=False)
    anywhere = {"allow_other_workers": True, "pure": False}
    findings = [
        client.submit(explore, shared, asked, shard, len(workers), workers=[worker], **anywhere)
        for shard, worker in enumerate(workers)
    ]
    return client.submit(conclude, shared, asked, findings, workers=workers, **anywhere).result()


@cache
def _connect(address: str) -> Any:
    return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]


def _responsive(client: Any) -> list[str]:
    """The least busy first."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    latest = max((each["last_seen"] for each in workers.values()), default=0)
    heard = [address for address, each in workers.items() if latest - each["last_seen"] < _SILENT_SECONDS]
    return sorted(heard, key=lambda address: workers[address]["metrics"]["task_counts"].get("executing", 0))
