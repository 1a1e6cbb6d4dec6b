import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from livegraft.intake.errors import Refused, TooLarge
from livegraft.learner.codec import pack, pack_pieces, unpack

any_array = arrays.arrays(
    st.sampled_from([np.bool_, np.int8, np.int32, np.int64, np.uint64, np.float32, np.float64]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=4),
)
plain = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
trees = st.recursive(plain | any_array, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


@seeded
@given(trees)
def test_a_tree_comes_back_as_it_was(tree):
    back = unpack(pack(tree))
    np.testing.assert_equal(back, tree)
    assert pack(back) == pack(tree)


@seeded
@given(trees, st.integers(1, 40))
def test_pieces_are_the_packed_bytes_cut_evenly(tree, size):
    whole = pack(tree)
    assert list(map(bytes, pack_pieces(tree, size))) == [whole[i : i + size] for i in range(0, len(whole), size)]


def test_arrays_come_back_as_kernels_need_them():
    back = unpack(pack(["odd", np.arange(12.0).reshape(3, 4).T]))[1]
    assert back.tolist() == np.arange(12.0).reshape(3, 4).T.tolist()
    assert back.flags.c_contiguous and back.flags.writeable and back.flags.aligned


def test_objects_are_not_packed():
    with pytest.raises(TypeError):
        pack({"a": object()})


def forged(dtype, shape, data=b""):
    outline = msgspec.msgpack.encode(msgspec.msgpack.Ext(1, msgspec.msgpack.encode((dtype, shape))))
    return struct.pack("<Q", len(outline)) + outline + data


@pytest.mark.parametrize(
    "data",
    [
        b"",
        pack([1]) + b"more",
        forged("|O", [1], bytes(8)),
        forged("<f8", [1 << 40]),
        forged("<f8", [1 << 62, 1 << 62, 0]),
        forged("<f8", [-1], bytes(8)),
        struct.pack("<Q", 100_001) + b"\x91" * 100_000 + b"\x00",
        struct.pack("<Q", 5) + b"\xdd\xff\xff\xff\xff",
    ],
    ids=["empty", "trailing", "objects", "huge", "overflow", "negative", "deep", "long list"],
)
def test_other_bytes_are_refused(data):
    with pytest.raises(Refused, match="damaged"):
        unpack(data)


def count_values(tree):
    if isinstance(tree, dict):
        return 1 + len(tree) + sum(map(count_values, tree.values()))
    return 1 + sum(map(count_values, tree)) if isinstance(tree, list) else 1


@seeded
@given(trees)
def test_the_limit_on_values_is_exact(tree):
    tree = [tree, "é" * 200, "x" * 70_000, bytes(300), [-(2**bits) for bits in range(64)], np.zeros((1,) * 8)]
    unpack(pack(tree), count_values(tree))
    with pytest.raises(TooLarge):
        unpack(pack(tree), count_values(tree) - 1)


def test_a_boolean_is_zero_or_one():
    assert unpack(forged("|b1", [2], b"\x00\x7f")).view(np.uint8).tolist() == [0, 1]


def test_any_changed_byte_gives_a_tree_or_a_refusal():
    packed, refused = pack({"a": [1.5, "text", np.ones((2, 2))], "b": np.zeros(3, bool)}), 0
    for at in range(len(packed)):
        for byte in range(256):
            try:
                unpack(packed[:at] + bytes([byte]) + packed[at + 1 :], 100)
            except Refused:
                refused += 1
    assert 0 < refused < 256 * len(packed)
