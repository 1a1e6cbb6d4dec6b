"""What the manual promises of Windows, as far as Linux can show it."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
REQUIRED = [Requirement(each) for each in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cluster"]]
WITHOUT_UNIX = """
import sys
sys.modules.update(fcntl=None, resource=None, uvloop=None)
from livegraft.service.cli import main
main()
"""


def test_every_dependency_has_a_lower_bound():
    assert [each.name for each in REQUIRED if ">=" not in str(each.specifier)] == []


def test_windows_is_not_asked_for_uvloop():
    [uvloop] = (each for each in REQUIRED if each.name == "uvloop")
    assert not uvloop.marker.evaluate({"sys_platform": "win32"})


def test_without_unix_modules_the_commands_talk_to_a_server_and_serve_says_why_not(server, name, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT_UNIX, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "rows.csv").write_text("x,y\n1,2\n2,4\n")
    learned = run("learn", name, "rows.csv", "--target", "y", "--url", server.url)
    assert learned.returncode == 0, learned.stderr
    assert "needs Linux or macOS" in run("serve", "--port", "0").stderr
