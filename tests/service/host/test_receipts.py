from livegraft.intake.limits import MAX_KEPT_RECEIPTS
from livegraft.learner.codec import pack, unpack
from livegraft.service.host.entries import Receipt
from livegraft.service.host.receipts import Receipts


def test_the_oldest_go_first_also_after_a_restart():
    receipts = Receipts()
    for number in range(MAX_KEPT_RECEIPTS):
        receipts.add(str(number), Receipt(number, 0, 1, []))
    receipts = Receipts.from_tree(unpack(pack(receipts.to_tree())))
    receipts.add("new", Receipt(1, 0, 1, []))
    assert receipts.get("0") is None
    assert receipts.get("1") == Receipt(1, 0, 1, [])


def test_long_lists_of_rejected_rows_give_way_but_their_keys_stay():
    receipts = Receipts()
    for key in "abc":
        receipts.add(key, Receipt(5, 0, 1, [(1, "bad")] * 80_000))
    assert receipts.get("a") == Receipt(5, 0, 1, [])
    assert len(receipts.get("c").rejected) == 80_000
