"""Relations and branching trees, from a file's rows to the predictions for a test file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.concept_problems import Problem, board, both_pairs, parity, tasks
from livegraft.intake.batch import Schema
from livegraft.intake.convert import convert
from livegraft.intake.files import form_of_path, read_table
from livegraft.intake.settings import Settings
from livegraft.learner.backtest import backtest


def run(problem, ordered=False):
    """A number or the chance of the true label for each test row, and the subnets, the most useful first."""
    task = "regression" if problem.is_number else "classification"
    settings = Settings(target="label", task=task, ordered=ordered, grid=problem.grid)
    train, test = (
        read_table(each.to_csv(index=False).encode(), form_of_path(Path("rows.csv")))
        for each in (problem.train, problem.test)
    )
    history = convert(train, settings, Schema(), "learn")
    result = backtest(history, settings, test=convert(test, settings, history.schema, "predict"))
    table, classes = result.answers.table, result.answers.classes
    places = [list(map(str, classes)).index(str(label)) for label in problem.test.label] if classes else 0
    subnets = sorted(result.summary["subnets"], key=lambda subnet: -subnet["share"])
    return table[np.arange(len(table)), places], subnets


def halves(table):
    return Problem(table[: len(table) // 2], table[len(table) // 2 :])


def codes(rows, columns, values, seed=0):
    drawn = np.random.default_rng(seed).choice(values, (rows, len(columns)))
    return pd.DataFrame(drawn, columns=list(columns))


@pytest.mark.parametrize("ordered", [False, True])
def test_a_noisy_parity(ordered):
    problem = parity(0)
    chances, subnets = run(problem, ordered)
    assert set(subnets[0]["reads"]) == problem.reads
    assert -np.log(chances).mean() < problem.rule_loss + 0.01


def test_a_pattern_anywhere_on_a_noisy_board():
    problem = board(0, height=4, width=5, share=0.4)
    chances, subnets = run(problem)
    assert subnets[0]["asks"].startswith("whether r0c0 is 1, r0c1 is 1 and r1c0 is 1 hold, there or anywhere")
    assert -np.log(chances).mean() < problem.rule_loss + 0.005


def test_a_word_anywhere_in_a_sequence_of_letters():
    table = codes(1000, "abcdefgh", list("xyz"))
    problem = halves(table.assign(label=table.sum(axis=1).str.contains("zx.y").astype(int)))
    chances, _ = run(replace(problem, grid=(tuple("abcdefgh"),)))
    assert chances.min() > 0.5


def test_both_pairs_match_is_built_from_two_relations():
    chances, (whole, *others) = run(both_pairs(0))
    parts = {subnet["asks"] for subnet in others if subnet["id"] in whole["built_from"]}
    assert parts == {"whether a and b are the same", "whether c and d are the same"}
    assert chances.min() > 0.9


def test_a_simple_rule_wins_when_it_is_enough():
    table = codes(600, "abcd", [0, 1])
    _, subnets = run(halves(table.assign(label=table.a ^ (np.random.default_rng(1).random(600) < 0.1))))
    assert all(subnet["reads"] == ["a"] for subnet in subnets if subnet["origin"] == "evolved")


def test_a_count_over_columns_of_codes_from_few_rows():
    table = codes(500, "abcdefg", [3, 5, 8])
    chances, _ = run(halves(table.assign(label=((table[list("abdeg")] == 5).sum(axis=1) == 1).astype(int))))
    assert chances.min() > 0.5


def test_a_relation_among_three_classes():
    table = codes(1600, "abcdefgh", [0, 1])
    odd = table.a ^ table.c ^ table.d ^ table.h
    chances, _ = run(halves(table.assign(label=np.where(odd, "odd", np.where(table.b, "up", "down")))))
    assert chances.min() > 0.5


def test_a_relation_that_adds_to_a_number():
    table, (trend, noise) = codes(1600, "abcdefgh", [0, 1]), np.random.default_rng(1).normal(size=(2, 1600))
    labels = 3 * trend + 2 * (table.a ^ table.c ^ table.d ^ table.h) + 0.2 * noise
    problem = replace(halves(table.assign(trend=trend, label=labels)), is_number=True)
    assert np.std(run(problem)[0] - problem.test.label) < 0.22


@pytest.mark.parametrize(
    "problem",
    [tasks(0), tasks(0, "subtract", "and"), tasks(0, "max", "mean", rows=15)],
    ids=["xor", "and", "max"],
)
def test_two_tasks_from_a_few_rows(problem):
    assert np.abs(run(problem)[0] - problem.test.label).mean() < 0.01


def test_tasks_may_have_names():
    problem = tasks(0, "add", "distance", rows=20)
    train, test = (each.assign(task=each.task.map({0: "sum", 1: "gap"})) for each in (problem.train, problem.test))
    assert np.abs(run(Problem(train, test, is_number=True))[0] - test.label).mean() < 0.01


@pytest.mark.parametrize(
    "problem", [parity(0, rows=500), board(0, 4, 4, rows=300), tasks(0)], ids=["parity", "board", "tasks"]
)
def test_shuffled_labels_give_no_subnet(problem):
    labels = np.random.default_rng(0).permutation(problem.train.label)
    _, subnets = run(replace(problem, train=problem.train.assign(label=labels)))
    assert {subnet["origin"] for subnet in subnets} == {"base"}
