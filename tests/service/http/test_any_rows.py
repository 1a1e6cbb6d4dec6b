"""Odd values in the columns that a model knows, which a fuzzer that reads only the schemas never names."""

import json
import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

ODD = [
    None,
    "",
    "NA",
    True,
    0,
    1,
    -1,
    2**63,
    1e308,
    5e-324,
    "a",
    "b",
    "2024-01-02",
    "0001-01-01",
    "9999-12-31",
]
cells = st.sampled_from(ODD) | st.floats() | st.integers(-5, 5) | st.text(max_size=4)
times = st.just("2024-01-03") | st.datetimes().map(str) | cells
rows = st.lists(
    st.fixed_dictionaries(
        {"y": st.integers(0, 3) | cells, "t": times, "s": st.sampled_from("ab") | cells},
        optional={"x": st.floats() | cells, "new": cells, "_id": st.integers(0, 3)},
    ),
    min_size=1,
    max_size=3,
)
model_settings = st.fixed_dictionaries(
    {"task": st.sampled_from(["regression", "classification"])},
    optional={
        "time": st.just("t"),
        "stream": st.just("s"),
        "ordered": st.booleans(),
        "delay": st.integers(0, 2),
        "label_window": st.integers(1, 3),
        "default_label": st.just(0),
    },
)
routes = st.sampled_from(["/learn", "/learn?on_error=skip", "/predict", "/forecast?fill=last"])


@settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "25")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(model_settings, st.sampled_from([0, 2, 40]), st.lists(st.tuples(routes, rows), min_size=3, max_size=8))
def test_rows_are_taken_or_refused_without_a_trace(model, hourly, stated, history, calls):
    model.http.delete(model.path)
    model.create(**stated).learn([row | {"s": "a", "y": round(row["y"]) % 3} for row in hourly(history)])
    before = model.state()
    for route, sent in calls:
        response = model.http.post(model.path + route, content=json.dumps(sent))
        assert response.status_code < 500
        after = model.state()
        assert response.is_success or after == before
        before = after
    exported = model.http.get(f"{model.path}/export").content
    model.http.delete(model.path)
    model.ask("PUT", "/import", exported, 201)
    assert model.state() == before
