import pytest
from pydantic import ValidationError

from livegraft.intake.settings import Settings


def test_only_the_target_is_required():
    settings = Settings(target="y")
    assert (settings.task, settings.time, settings.delay, settings.effort) == (None, (), 0, 1)
    assert settings.is_ordered and settings.ordered is None
    assert not Settings(target="y", ordered=False).is_ordered


def test_time_is_one_name_or_many():
    assert Settings(target="y", time="t") == Settings(target="y", time=["t"])


def test_json_keeps_the_types_of_labels():
    settings = Settings(target="y", default_label=False, missing=[-200, "x", 1.5], grid=[["a", "b"]])
    again = Settings.model_validate_json(settings.model_dump_json())
    assert again == settings
    assert again.default_label is False
    assert list(map(type, again.missing)) == [int, str, float]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"targte": "y"}, "Extra inputs"),
        ({"stream": "y"}, "only one of"),
        ({"time": "_id"}, "only one of"),
        ({"columns": {"y": "ignore"}}, "not an input"),
        ({"columns": {"y": "category"}, "task": "regression"}, "classification"),
        ({"time": "t", "timezone": "../../etc/passwd"}, "unknown time zone"),
        ({"timezone": "Europe/Oslo"}, "needs a time column"),
        ({"grid": [["a", "b"], ["c"]]}, "same number"),
        ({"grid": [["a", "a"]]}, "each once"),
        ({"grid": [["a", "y"]]}, "not an input"),
        ({"default_label": "NA"}, "means missing"),
        ({"default_label": "no", "task": "regression"}, "must be a number"),
        ({"effort": float("nan")}, "finite"),
        ({"delay": -1}, "greater than"),
        ({"seed": 2**64}, "less than"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(target="y", **given)
