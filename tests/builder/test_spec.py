"""Parsing and printing, and text that is no spec."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.builder.errors import SpecError
from livegraft.builder.kinds import KINDS
from livegraft.builder.sources import SOURCES
from livegraft.builder.spec import FORMAT, MAX_SPEC_LENGTH, MAX_TOKENS, parse, print_spec, word
from livegraft.builder.subnet import Subnet
from tests.builder.running import entries, new_engine, scales_for

MANUAL = (Path(__file__).parents[2] / "docs" / "spec.md").read_text()
SOME_SOURCES = [
    'x["0"]',
    'x["1"]',
    'key["0"]',
    'is["1",2]',
    "y[2]",
    "last",
    "hour",
    "wave[60,0.5]",
    "cycle[3]",
]
EXAMPLES = [word(name, *kind.example) for name, kind in KINDS.items()]
NUMBERS = st.floats(-1e12, 1e12) | st.integers(-(10**12), 10**12)
TOKENS = st.one_of(
    st.sampled_from(SOME_SOURCES + EXAMPLES),
    st.builds(word, st.just("x"), st.text()),
    st.builds(word, st.just("is"), st.text(), st.text() | NUMBERS),
    st.builds(word, st.just("hinge"), NUMBERS),
)
PIECES = [
    *SOURCES,
    *KINDS,
    *'[]",\\ \n{}-.',
    "0",
    "1",
    "3",
    "1e999",
    "NaN",
    "null",
    "true",
    "9" * 30,
    "\ud800",
]
quick = settings(max_examples=200, derandomize=True, deadline=None)


@quick
@given(st.lists(TOKENS, min_size=1, max_size=8))
def test_parsing_and_printing_are_inverses(words):
    tokens = parse(" ".join(words))
    assert [token.text for token in tokens] == words
    assert print_spec(parse("\n " + "\t ".join(words) + " ")) == print_spec(tokens)


def test_the_same_spec_typed_differently_is_the_same_subnet():
    typed = Subnet.typed('x[ "a b" ]\n y[2]   dense[2, 1, 0, 0.50, 1e0, -2.0]', "manual")
    assert typed.id == Subnet('x["a b"] y[2] dense[2,1,0,0.5,1,-2]').id


def test_a_subnet_brings_its_tokens_to_another_process():
    tokens = (subnet := Subnet.typed("y[1] back[1] mul ema[0.5]", "manual")).tokens
    brought = vars(pickle.loads(pickle.dumps(subnet)))["tokens"]
    for old, new in zip(tokens, brought, strict=True):
        assert (new, new.args, new.shape, list(new.numbers)) == (old, old.args, old.shape, list(old.numbers))
        assert new.kind is old.kind


@pytest.mark.parametrize("name", ["<script>", 'a" b', "a] mul [", "\\", "=cmd", "../up", "{0}", "å\n"])
def test_a_name_stays_text(name):
    subnet = Subnet(f"{word('x', name)} abs")
    assert (len(subnet.tokens), subnet.reads) == (2, [name])
    assert name in subnet.asks(scales_for(2))


def builds_and_runs_or_is_refused(text):
    try:
        subnet = Subnet.typed(text, "manual")
        engine, history = new_engine([subnet.spec], scales_for(2))
    except SpecError as error:
        return "\n" not in str(error) and len(str(error)) < 300
    random = np.random.default_rng(0)
    answers = engine.advance(history, *entries(random.normal(size=(30, 2)) * 1e3, random.normal(size=30)))
    return (
        print_spec(parse(subnet.spec)) == subnet.spec and np.isfinite(answers[1:]).all() and subnet.asks(scales_for(2))
    )


def test_any_text_builds_and_runs_or_is_refused_in_one_line():
    random = np.random.default_rng(0)
    for _ in range(3000):
        words = [*random.choice(SOME_SOURCES, 3), *random.choice(SOME_SOURCES + EXAMPLES, random.integers(4))]
        pieces = re.split(r"([\[\], ])", " ".join(words))
        for place in random.integers(len(pieces), size=random.integers(3)):
            pieces[place] = PIECES[random.integers(len(PIECES))]
        assert builds_and_runs_or_is_refused("".join(pieces)), pieces


@quick
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_so_does_text_that_was_never_a_spec(text):
    assert builds_and_runs_or_is_refused(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "tokens"),
        ("hour " * (MAX_TOKENS + 1), "tokens"),
        ("y" * (MAX_SPEC_LENGTH + 1), "characters"),
        ("y" + "[" * 500_000, "y"),
        ('x["' * 200_000, "x"),
        ("unheard", "no such"),
        ("y[0]", "whole number"),
        ("x[1]", "quotes"),
        ("hour[1]", "no arguments"),
        ("ema", "number of arguments"),
        ("dense[2,1,0,1]", "3 weights"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse(text)


@pytest.mark.parametrize("name", [*SOURCES, *KINDS])
def test_the_manual_has_a_row_for_each_token(name):
    assert re.search(rf"^\|[^|]*`{name}[\[`]", MANUAL, re.MULTILINE), f"add {name} to docs/spec.md"


def test_the_manual_gives_the_format_and_its_examples_parse():
    assert f"format version {FORMAT}" in MANUAL
    examples = re.findall(r"^\| `(.+?)` \|", MANUAL.split("## Examples")[1].split("##")[0], re.MULTILINE)
    assert examples
    assert [print_spec(parse(spec)) for spec in examples] == examples
