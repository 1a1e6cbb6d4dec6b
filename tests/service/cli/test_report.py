import json

from livegraft import Client


def test_the_report_in_words_and_as_json(livegraft, server, name):
    model = Client(server.url).create(name, target="y", stream="shop")
    model.learn({"shop": "ab"[n % 2], "x": n % 7, "y": "rare" if n % 7 == 6 else "usual"} for n in range(700))
    text = livegraft("report", name, "--search", "b", "--url", server.url).out
    for words in (
        "The baseline gives",
        "commonest class gets 85",
        "rare: found",
        "x, more raises it",
        "1 stream,",
    ):
        assert words in text
    assert json.loads(livegraft("report", name, "--stream", "a", "--json", "--url", server.url).out) == model.report(
        stream="a"
    )
    assert "no stream 'c'" in livegraft("report", name, "--stream", "c", "--url", server.url, code=1).err
