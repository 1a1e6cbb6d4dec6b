import socket
import sys
from types import SimpleNamespace

import pytest

from livegraft.service.cli import main


@pytest.fixture
def livegraft(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. It is in this process, so the kernels load only once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LIVEGRAFT_TOKEN", raising=False)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["livegraft", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        out, err = capsys.readouterr()
        assert (exited.value.code or 0) == code, err
        if code:
            assert err.startswith("error: ")
            assert err.count("\n") == 1
        return SimpleNamespace(out=out, err=err)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LIVEGRAFT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield run
