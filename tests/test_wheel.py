import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PARTS = "builder", "evolver", "intake", "learner", "service"


def test_the_wheel_holds_every_file_inside_one_package(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests"))
    build = [sys.executable, "-m", "uv", "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = {path.relative_to(source) for part in ("livegraft", *PARTS) for path in source.glob(f"{part}/**/*.*")}
    assert packed == {f"livegraft/{path}".replace("livegraft/livegraft/", "livegraft/") for path in files}
