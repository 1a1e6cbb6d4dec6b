"""Many streams in one model. Each trial drives a real server on loopback.

python -m benchmarks.fleet swaps [--size STREAMS]
"""

import argparse
import json
import time
from itertools import count
from pathlib import Path

from benchmarks.reliability import ask, meanwhile, megabytes, next_swap, restart, servers, table, upload


def swaps(start, size=10_000, hours=100):
    """Memory with many streams, and the longest that a request takes with and without swaps."""
    server, waits, firsts = start(), {"predict": [], "learn": []}, count(size * hours)
    ask(server.http, "PUT", json={"target": "y", "time": "time", "stream": "meter"})
    memory = []
    for hour in range(0, hours, 5):
        upload(server.http, table(hour * size, 5 * size, size))
        memory.append(megabytes(server))

    def timed(route):
        def request(http):
            first = next(firsts) if route == "learn" else size * (hours + 50) + len(waits[route]) % size
            body = table(first, 1, size).write_json()
            began = time.perf_counter()
            ask(http, "POST", f"/{route}", content=f'{{"rows":{body}}}')
            waits[route].append(time.perf_counter() - began)
            time.sleep(0.002)

        return request

    def longest(work):
        with meanwhile(server, *map(timed, waits)):
            time.sleep(0.5)
            for each in waits.values():
                each.clear()
            work()
        return {route: round(max(each) * 1e3, 1) for route, each in waits.items()}

    def swap():
        for number in range(5):
            ask(server.http, "POST", "/swap", json=next_swap(ask(server.http, "GET", "/network"), number))
            memory.append(megabytes(server))

    time.sleep(5)
    figures = {"longest ms, no swap": longest(lambda: time.sleep(3)), "longest ms, 5 swaps": longest(swap)}
    figures["longest ms, the 5 s after"] = longest(lambda: time.sleep(5))
    peak = Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    figures |= {"MB": memory[-1], "peak MB": round(int(peak) * 1024 / 1e6)}
    return figures | {"ready s after a kill": restart(start, server)[1]}


def main():
    trials = {trial.__name__: trial for trial in (swaps,)}
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--size", type=int)
    options = vars(parser.parse_args())
    with servers() as start:
        print(json.dumps(trials[options.pop("trial")](start, **options), indent=2))


if __name__ == "__main__":
    main()
