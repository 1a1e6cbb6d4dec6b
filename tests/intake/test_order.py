import random

import pytest

from livegraft.intake.errors import Refused

SORTED = [{"x": n, "y": name} for name in ("setosa", "virginica", "versicolor") for n in range(50)]


def test_newest_first_gives_the_batch_of_oldest_first(send, content):
    rows = [{"t": n // 2, "s": n % 2, "_id": n, "c": f"v{n}", "y": f"k{n % 3}"} for n in range(12)]
    forward, backward = (send(each, time="t", stream="s") for each in (rows, rows[::-1]))
    assert content(backward, "numbers") == content(forward, "numbers")
    assert backward.numbers.tolist() == list(range(12, 0, -1))


@pytest.mark.parametrize(
    ("times", "purpose", "given"),
    [
        ([1, 3, 2, 4], "learn", {}),
        ([2, 1], "learn", {}),
        ([3, 2, 1], "predict", {}),
        ([3, 2, 1], "learn", {"ordered": False}),
    ],
)
def test_other_rows_keep_their_order(send, times, purpose, given):
    assert send([{"t": t, "y": 2} for t in times], None, purpose, time="t", **given).times.tolist() == times


def test_late_labels_keep_their_order(send):
    assert send([{"_id": t, "t": t, "y": 2} for t in (3, 2, 1)], time="t").ids == ["3", "2", "1"]


def test_a_file_sorted_by_class_is_refused_until_order_is_stated(send):
    with pytest.raises(Refused, match=r"look sorted by 'y'.*--unordered"):
        send(SORTED)
    assert len(send(SORTED, ordered=False)) == len(send(SORTED, ordered=True)) == 150


def test_long_runs_of_a_class_are_not_sorting(send):
    assert len(send(SORTED + SORTED[:10])) == 160
    assert len(send([row | {"t": n} for n, row in enumerate(SORTED)], time="t")) == 150
    assert len(send(SORTED, send(SORTED[:3]).schema)) == 150


def test_shuffled_times_are_refused_but_late_arrivals_are_not(send):
    draw = random.Random(0)
    with pytest.raises(Refused, match="not in the order of 't'"):
        send([{"t": t, "y": 2} for t in draw.sample(range(200), 200)], time="t")
    assert len(send([{"t": t + draw.randint(0, 9), "y": 2} for t in range(200)], time="t")) == 200
