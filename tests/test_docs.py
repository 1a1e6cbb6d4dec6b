"""Runs the examples of the manual: each `sh` or `python` block under a line `<!-- run -->`.

A page's blocks run in order, in one empty folder and against a server of their own. That server has an
evolver if a block says `<!-- run: search -->`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^<!-- run(?:: search)? -->\s*```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DEFAULT_URL = re.compile(r"(http://)?(127\.0\.0\.1|localhost):8000")


def page_name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if "<!-- run" in page.read_text()], ids=page_name)
def test_the_examples_run(page, start_server, tmp_path, monkeypatch):
    text = page.read_text()
    examples = EXAMPLE.findall(text)
    assert len(examples) == text.count("<!-- run"), "a mark is not followed by an sh or python block"
    server = start_server(evolvers=int("<!-- run: search -->" in text))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIVEGRAFT_URL", server.url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    variables = {}
    for language, example in examples:
        code = DEFAULT_URL.sub(server.url, example)
        if language == "python":
            exec(compile(code, page.name, "exec"), variables)
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, timeout=180)
            assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
            # curl succeeds whatever the server says.
            assert '{"error"' not in done.stdout or "error" in code, f"{code}\n{done.stdout}"
    assert "Traceback" not in server.log()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
