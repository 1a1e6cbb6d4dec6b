import numpy as np
import pytest

from livegraft.intake.errors import Refused


def labelled(labels):
    return [{"x": 1, "y": label} for label in labels]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["up", "down"], "classification"),
        ([True, False], "classification"),
        ([0, 1] * 25, "classification"),
        ([0, 1, 2], "regression"),
        (["1.5", "2"], "regression"),
        ([None, "NA"], None),
    ],
)
def test_the_labels_show_the_task(send, labels, task):
    assert send(labelled(labels)).schema.task == task


def test_a_few_zeros_and_ones_need_the_task(send):
    rows = labelled([0, 1] * 24 + [1, None])
    with pytest.raises(Refused, match=r"49 labels .* set task"):
        send(rows)
    assert send(rows, task="regression").schema.task == "regression"
    assert send(rows, columns={"y": "category"}).schema.classes == (0, 1)


def test_spellings_of_one_label_are_one_class(send):
    batch = send(labelled([True, "true", 1, "1", 1.0, "TRUE", 0, "false", "Up", " UP", "a", "A"]))
    assert batch.labels.tolist() == [0] * 6 + [1, 1, 2, 2, 3, 4]
    assert repr(batch.schema.classes) == "(True, 0, 'Up', 'a', 'A')"


def test_a_class_keeps_the_type_and_spelling_it_came_in(take):
    assert take(labelled(["1", 2]), task="classification").schema.classes == ("1", 2)
    classes = take("y\n1.0\n2\nFalse\n007\n2.50\n", task="classification").schema.classes
    assert repr(classes) == "(1.0, 2, 'False', '007', '2.50')"


def test_a_late_class_takes_the_next_index(send):
    first = send(labelled(["b", "a"]))
    later = send(labelled(["c", "a", None]), first.schema)
    assert later.schema.classes == ("b", "a", "c")
    np.testing.assert_equal(later.labels, [2, 1, np.nan])


def test_the_default_label_is_the_first_class(send):
    batch = send(labelled(["fraud", "fine"]), default_label="fine")
    assert (batch.schema.classes, batch.default_label) == (("fine", "fraud"), 0)
    assert send(labelled([3, 4]), default_label=2).default_label == 2


def test_one_word_among_numbers_does_not_make_classes(send):
    with pytest.raises(Refused, match="row 1, column 'y': expected a number, got 'warm'"):
        send(labelled(["warm", 2.5, 3.5]))


@pytest.mark.parametrize("rows", [30, 500])
def test_numbers_read_as_text_are_refused_with_an_example(send, rows):
    with pytest.raises(Refused, match="'0 kg' is not a number"):
        send(labelled(f"{n} kg" for n in range(rows)))


def test_classes_are_limited(send):
    with pytest.raises(Refused, match=r"row 129, column 'y'.*limit of 128.*regression"):
        send(labelled(range(300)), task="classification")
