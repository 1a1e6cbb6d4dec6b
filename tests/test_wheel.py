import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {ROOT / name for name in wheel.namelist() if ".dist-info/" not in name}
    packages = "builder", "evolver", "livegraft", "service"
    files = {path for package in packages for path in ROOT.glob(f"{package}/**/[!.]*.*")}
    assert packed == {path for path in files if path.suffix != ".pyc"}
