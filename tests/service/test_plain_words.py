from livegraft.service import plain_words
from livegraft.service.cli.terminal import printable


def test_a_huge_subnet_takes_three_short_lines():
    subnet = {
        "id": "ab12",
        "spec": "y[1] " * 20_000,
        "asks": "the last label",
        "origin": "evolved",
        "since": 4,
        "support": 1200,
        "reads": [f"c{number}" for number in range(500)],
        "built_from": ["cd34"],
        "share": 0.314,
    }
    _, asks, facts, spec = plain_words.subnets([subnet])
    assert asks.split() == ["31%", "the", "last", "label"]
    assert "evolved in version 4; supported by 1,200 rows; built from subnet cd34, c0" in facts
    assert spec.endswith("(100,000 characters)")
    assert max(len(facts), len(spec)) < 140


def test_a_loss_is_compared_in_either_direction():
    assert plain_words.against(1.5, 2) == "1.5, 25% below the naive baseline's 2"
    assert plain_words.against(3000, 2000) == "3,000, 50% above the naive baseline's 2,000"
    assert plain_words.against(0, 0) == "0"


def test_a_name_cannot_steer_the_terminal():
    assert printable("größe\x1b[2J\n") == r"größe\x1b[2J\n"
