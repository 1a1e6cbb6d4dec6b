import pytest

from livegraft.intake.batch import Schema
from livegraft.intake.errors import Refused
from livegraft.learner import codec


@pytest.fixture
def batch(take):
    rows = [{"_id": n, "s": n % 2, "t": n, "x": n / 2, "c": "ab"[n % 2], "y": n > 1} for n in range(4)]
    return take([*rows, {"x": 1}], skip=True, stream="s", time="t")


def test_slices_share_out_the_rows_and_the_rejected(batch):
    first, rest = batch.slice(0, 1), batch.slice(1, 9)
    assert (first.ids, rest.ids, rest.streams) == (["0"], ["1", "2", "3"], ["1", "0", "1"])
    assert (len(first.rejected), len(rest.rejected)) == (1, 0)
    assert rest.values.flags.c_contiguous and rest.values.shape == (3, 2)


@pytest.mark.parametrize("damaged", [{"task": "ranking"}, {"task": "classification", "classes": [1, "1"]}, []])
def test_a_schema_survives_the_store_unless_it_is_damaged(batch, damaged):
    assert Schema.from_tree(codec.unpack(codec.pack(batch.schema.to_tree()))) == batch.schema
    with pytest.raises(Refused, match="damaged"):
        Schema.from_tree(damaged)
