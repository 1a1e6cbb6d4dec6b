"""Machine code is compiled once, whatever number of processes need it and wherever they may write."""

import os
import subprocess
import sys

import pytest

KERNELS = """
from livegraft.builder.compiled import clip, kernel, routine, shared

@routine
def double(value: float) -> float:
    return 2 * clip(value, 10.0)

@shared
def common(value: float) -> float:
    return double(value) + 1

@kernel
def first(value: float) -> float:
    return common(value)

@kernel
def second(value: float) -> float:
    return common(value) + double(value)
"""
CALL = """
import logging, sys, kernels
logging.basicConfig(level=logging.INFO, format="%(message)s")
print(getattr(kernels, sys.argv[1])(30.0))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def start(name, cache=tmp_path / "cache", before=()):
        command = [*before, sys.executable, "-c", CALL, name]
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe, text=True)

    return start


def outcome(process):
    """The kernel's answer, and the names of those that were compiled for it."""
    answer, log = process.communicate()
    assert process.returncode == 0, log
    return float(answer), [line.split()[1].removeprefix("kernels.") for line in log.splitlines()]


def test_processes_share_the_work_and_a_shared_routine_is_compiled_once(start, tmp_path):
    together = [start("first"), start("first")]
    assert sorted(map(outcome, together)) == [(21, []), (21, ["first", "common"])]
    assert outcome(start("second")) == (41, ["second"])

    for file in tmp_path.glob("cache/livegraft/*/*common*"):
        file.unlink()
    assert outcome(start("second")) == (41, ["common"])


def test_a_read_only_cache_is_used_and_what_it_lacks_is_compiled(start, tmp_path):
    outcome(start("first"))
    for path in [tmp_path, *tmp_path.rglob("*")]:
        path.chmod(0o555)
    # Root may write anywhere, unless it gives that right up.
    before = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    files = set(tmp_path.rglob("*"))
    assert outcome(start("first", before=before)) == (21, [])
    assert outcome(start("second", before=before)) == (41, ["second"])
    assert set(tmp_path.rglob("*")) == files
