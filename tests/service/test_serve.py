import signal

import pytest

from livegraft.intake.errors import Refused
from livegraft.service.serve import ServeOptions, serve


def test_it_listens_on_loopback_by_default():
    assert ServeOptions.model_fields["host"].default == "127.0.0.1"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "set --token"),
        ({"host": "::"}, "set --token"),
        ({"read_token": "r"}, "needs --token"),
        ({"token": "same", "read_token": "same"}, "must differ"),
        ({"token": "two words"}, "ASCII"),
    ],
)
def test_an_unsafe_start_is_refused_before_anything_is_made(tmp_path, options, cause):
    with pytest.raises(Refused, match=cause):
        serve(ServeOptions(data=tmp_path / "data", port=0, **options))
    assert not (tmp_path / "data").exists()


def test_a_port_in_use_is_refused(server, tmp_path):
    with pytest.raises(Refused, match=f"cannot listen on 127.0.0.1:{server.port}"):
        serve(ServeOptions(data=tmp_path, port=server.port))


def test_options_come_from_the_environment_and_hide_tokens(monkeypatch):
    monkeypatch.setenv("LIVEGRAFT_PORT", "8123")
    monkeypatch.setenv("LIVEGRAFT_TOKEN", "secret")
    options = ServeOptions()
    assert (options.port, options.token.get_secret_value()) == (8123, "secret")
    assert "secret" not in repr(options)


def test_the_link_that_kubernetes_sets_for_a_service_is_no_port(monkeypatch):
    monkeypatch.setenv("LIVEGRAFT_PORT", "tcp://10.0.0.1:80")
    assert (ServeOptions().port, ServeOptions(port=9000).port) == (8000, 9000)


def test_ctrl_c_ends_it_quietly(start_server):
    server = start_server()
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 0
    assert len(server.log().splitlines()) == 1
