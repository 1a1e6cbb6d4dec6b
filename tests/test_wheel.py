import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PARTS = "builder", "evolver", "intake", "learner", "service"
USE = """
import livegraft
learner = livegraft.Learner(target="y", ordered=False)
learner.learn({"x": x % 9, "y": x % 9 * 2} for x in range(200))
print(round(learner.predict_one({"x": 7})), livegraft.learner.model.__file__)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A copy of the source, and its wheel."""
    tmp_path = tmp_path_factory.mktemp("wheel")
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests"))
    build = [sys.executable, "-m", "uv", "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    return source, next(tmp_path.glob("*.whl"))


def test_the_wheel_holds_every_file_inside_one_package(built):
    source, file = built
    with zipfile.ZipFile(file) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = {path.relative_to(source) for part in ("livegraft", *PARTS) for path in source.glob(f"{part}/**/*.*")}
    assert packed == {f"livegraft/{path}".replace("livegraft/livegraft/", "livegraft/") for path in files}


def test_it_runs_in_a_project_with_packages_of_the_same_names(built, tmp_path):
    installed = tmp_path / "installed"
    shutil.unpack_archive(built[1], installed, "zip")
    for part in PARTS:
        (tmp_path / part).mkdir()
        (tmp_path / part / "__init__.py").write_text("raise ImportError('this belongs to the project')")
    environment = os.environ | {"PYTHONPATH": str(installed)}
    done = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["14", str(installed / "livegraft/learner/model.py")]
