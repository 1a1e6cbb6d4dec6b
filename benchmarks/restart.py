"""A shutdown and a start with many changed models, of a real server on loopback. Nothing may be lost.

python -m benchmarks.restart [--models N] [--rows N]
"""

import argparse
import json
import resource
import sqlite3
import time
from contextlib import closing

from benchmarks.reliability import PROBE, servers, table, timed_start
from benchmarks.usage import cpu_seconds


def answers(server, routes):
    return [server.http.post(f"{route}/predict", json=[PROBE]).raise_for_status().json() for route in routes]


def cpu_of_ended_processes():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def restart(start, models, rows):
    server, empty = timed_start(start)
    routes = [f"/v1/models/m{number}" for number in range(models)]
    for number, route in enumerate(routes):
        server.http.put(route, json={"target": "y"}).raise_for_status()
        server.http.post(f"{route}/learn", json=table(number, rows).to_dicts()).raise_for_status()
    # Upkeep has checkpointed some by now.
    for route in routes:
        server.http.post(f"{route}/learn", json=table(0, 1).to_dicts()).raise_for_status()
    before = answers(server, routes)
    cpu, began = cpu_seconds(server) + cpu_of_ended_processes(), time.perf_counter()
    assert server.stop(timeout=300) == 0
    shutdown = {"wall": round(time.perf_counter() - began, 2), "CPU": round(cpu_of_ended_processes() - cpu, 2)}
    with closing(sqlite3.connect(server.data / "livegraft.db")) as store:
        newest = "SELECT kind FROM records WHERE model = key ORDER BY position DESC, kind = 'checkpoint' LIMIT 1"
        (saved,) = store.execute(f"SELECT count(*) FROM models WHERE ({newest}) = 'checkpoint'").fetchone()
    server, started = timed_start(start, data=server.data)
    assert answers(server, routes) == before
    return {"models": models, "checkpointed": saved, "shutdown s": shutdown, "start s": started, "empty start s": empty}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=300, help="That each model learns.")
    with servers() as start:
        print(json.dumps(restart(start, **vars(parser.parse_args())), indent=2))
