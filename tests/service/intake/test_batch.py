import numpy as np
import pytest

from service import codec
from service.errors import Refused
from service.intake.batch import Batch


@pytest.fixture
def batch(take):
    rows = [{"_id": n, "s": n % 2, "t": n, "x": n / 2, "c": "ab"[n % 2], "y": n > 1} for n in range(4)]
    return take([*rows, {"x": 1}], skip=True, stream="s", time="t")


def test_a_batch_survives_the_store(batch, content):
    again = Batch.from_tree(codec.unpack(codec.pack(batch.to_tree())))
    assert content(again) == content(batch)
    assert again.schema == batch.schema


def test_slices_share_out_the_rows_and_the_rejected(batch):
    first, rest = batch.slice(0, 1), batch.slice(1, 9)
    assert (first.ids, rest.ids, rest.streams) == (["0"], ["1", "2", "3"], ["1", "0", "1"])
    assert (len(first.rejected), len(rest.rejected)) == (1, 0)
    assert rest.values.flags.c_contiguous and rest.values.shape == (3, 2)


@pytest.mark.parametrize(
    "damage",
    [
        {"labels": np.array([0.0, 1, 2, 0])},
        {"labels": np.array([0.0, 0.5, 1, 0])},
        {"labels": None},
        {"default_label": -1.0},
        {"values": np.zeros((4, 3))},
        {"values": np.zeros((4, 2), np.float32)},
        {"times": np.full(4, np.inf)},
        {"ids": ["a"]},
        {"streams": [1, 2, 3, 4]},
        {"label_only": None},
        {"schema": {"task": "ranking"}},
        {"schema": {"task": "classification", "classes": [1, "1"]}},
        {"schema": []},
        {"surprise": 1},
    ],
)
def test_a_damaged_tree_is_refused(batch, damage):
    with pytest.raises(Refused, match="damaged"):
        Batch.from_tree(batch.to_tree() | damage)
