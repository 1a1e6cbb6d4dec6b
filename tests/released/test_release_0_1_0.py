"""Stores and exports that release 0.1.0 wrote must open, and go on as they would have there.

This speaks only HTTP. The fixtures stand for users' files: never make them again with a later release.
"""

import json
import lzma
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.released.make_fixtures import call, events_of, learn, prequential_loss, send_keyed, serving

FIXTURES = Path(__file__).parent / "0.1.0"
EXPECTED = json.loads(lzma.decompress((FIXTURES / "expected.json.xz").read_bytes()))
LIVEGRAFT = shutil.which("livegraft", path=Path(sys.executable).parent) or "livegraft"
# A server that is killed straight after so many commits.
DOOMED = """
import itertools, os, signal, sys
from livegraft.service.host.store import Store
from livegraft.service.serve import ServeOptions, serve
write, commits = Store._write, itertools.count(1)
def write_and_die(store, group):
    write(store, group)
    if next(commits) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
Store._write = write_and_die
serve(ServeOptions(data=sys.argv[1], port=0, evolvers=0))
"""


@pytest.fixture(scope="module", params=EXPECTED)
def opened(request, tmp_path_factory):
    """The fixture's name, and a client of a server that holds its models, with the search off."""
    folder = tmp_path_factory.mktemp(request.param)
    files = folder / "files"
    files.mkdir()
    with tarfile.open(FIXTURES / f"{request.param}.tar.xz") as archive:
        for member in archive:
            (files / member.name).write_bytes(archive.extractfile(member).read())
    # The killed store's upgrade is itself cut short: before any model is converted, and after some are.
    for commits in (1, 14) if request.param == "killed" else ():
        died = subprocess.run([sys.executable, "-c", DOOMED, files, str(commits)], capture_output=True, timeout=300)
        assert died.returncode == -signal.SIGKILL, died.stderr
    with serving(folder / "data" if request.param == "exports" else files, LIVEGRAFT) as http:
        if request.param == "exports":
            for name in EXPECTED["exports"]:
                call(http, "PUT", f"{name}/import", content=(files / f"{name}.livegraft").read_bytes())
        yield request.param, http


def assert_holds(found, expected, where):
    """Later releases may add keys at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where} lacks {key}"
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{where}[{index}]")
    else:
        assert found == expected, where


@pytest.mark.parametrize("model", EXPECTED["stopped"])
def test_a_released_model_opens_and_goes_on(opened, model):
    fixture, http = opened
    expected = EXPECTED[fixture][model]
    counts, awaited = expected["counts"], expected["awaited"]

    status = call(http, "GET", model)
    assert_holds(status, expected["settings"], "settings")
    assert_holds(status, counts, "counts")

    versions = expected["versions"]
    if fixture == "exports":
        # An import's only version is dated when it is imported.
        versions = [{key: value for key, value in each.items() if key != "time"} for each in versions]
        # It is also described anew, with levels in the column's own units.
        versions = json.loads(json.dumps(versions).replace("how far a is above 1.5", "how far a is above 7.2"))
    assert_holds(call(http, "GET", f"{model}/versions")["versions"], versions, "versions")
    assert_holds(events_of(http, model), expected["events"], "events")
    subnets = [{key: each[key] for key in ("id", "spec", "origin", "since")} for each in expected["subnets"]]
    assert_holds(call(http, "GET", f"{model}/network")["subnets"], subnets, "subnets")

    assert_holds(status["evolver"], {key: expected["evolver"][key] for key in ("rounds", "candidates")}, "search")
    assert bool(call(http, "GET", f"{model}/population")["genomes"]) == bool(expected["evolver"]["rounds"])

    for receipt in expected["receipts"]:
        assert_holds(send_keyed(http, model, receipt), receipt["reply"], receipt["key"])
    assert_holds(call(http, "GET", model), counts, "counts after the repeats")

    assert_holds(learn(http, model, awaited), {"learned": len(awaited), "duplicates": 0}, "late labels")
    settled = {"rows_learned": counts["rows_learned"] + len(awaited), "pending": counts["pending"] - len(awaited)}
    assert_holds(call(http, "GET", model), settled, "counts after the late labels")

    assert prequential_loss(http, model, status["target"], expected["next_rows"]) <= 1.05 * expected["loss"]
