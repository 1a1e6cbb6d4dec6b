"""The first backtest after an install, with an empty kernel cache. Wants two quiet cores.

python -m benchmarks.first_run
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = Path(sys.executable).with_name("livegraft")


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"XDG_CACHE_HOME": folder}, "stdout": subprocess.DEVNULL}
        subprocess.run([COMMAND, "sample", "sales"], check=True, **options)
        for run in ("First", "Second"):
            began, cpu_before = time.perf_counter(), cpu_seconds()
            subprocess.run(
                [COMMAND, "backtest", "sales.csv", "--target", "Sold", "--time", "Date"], check=True, **options
            )
            print(f"{run} backtest: {time.perf_counter() - began:.1f} s, {cpu_seconds() - cpu_before:.1f} CPU-seconds")


if __name__ == "__main__":
    main()
