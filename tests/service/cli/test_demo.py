import os
import re
import signal
import subprocess
import sys

import httpx


def test_it_serves_the_dashboard_and_adapts_to_the_change(tmp_path):
    command = [sys.executable, "-m", "livegraft.service.cli", "demo", "--port", "0", "--seconds", "120"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "LIVEGRAFT_TOKEN": "meant-for-another-server"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as demo:
        try:
            url = re.match(r"Dashboard: (\S+)", demo.stdout.readline())[1]
            for file in "", "static/live.js", "static/plotly.min.js":
                assert httpx.get(url + file, trust_env=False).status_code == 200
            for words in "(evolved)", "The rule changes", "(evolved)":
                assert any(words in line for line in demo.stdout), words
            errors = (float(found[1]) for line in demo.stdout if (found := re.search(r"error ([\d.]+)", line)))
            # The noise alone gives 2, and a network that knows neither rule about 14.
            assert any(error < 6 for error in errors)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(20) == 0
            assert "Traceback" not in demo.stderr.read()
        finally:
            demo.kill()
    assert list(tmp_path.iterdir()) == []
