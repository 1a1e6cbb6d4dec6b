import csv
import io
import json

import pytest

from livegraft.intake.batch import Schema
from livegraft.intake.convert import convert, convert_json
from livegraft.intake.files import read_table
from livegraft.intake.settings import Settings


def _as_csv(rows):
    out = io.StringIO()
    writer = csv.DictWriter(out, list({name: None for row in rows for name in row}))
    writer.writeheader()
    for row in rows:
        writer.writerow({k: json.dumps(v) if isinstance(v, bool) else v for k, v in row.items()})
    return out.getvalue()


def _take(rows, schema=None, purpose="learn", *, form="csv", skip=False, **given):
    settings, schema = Settings(**{"target": "y"} | given), schema or Schema()
    if isinstance(rows, list):
        return convert_json(rows, settings, schema, purpose, skip=skip)
    data = rows.encode() if isinstance(rows, str) else rows
    return convert(read_table(data, form), settings, schema, purpose, skip=skip)


@pytest.fixture(scope="session")
def take():
    """A list of rows, or a file's text or bytes, as a batch whose target is y."""
    return _take


@pytest.fixture(params=["json", "csv"])
def send(request):
    """As `take`, once for JSON and once for the same rows as CSV."""
    return _take if request.param == "json" else lambda rows, *a, **k: _take(_as_csv(rows), *a, **k)


@pytest.fixture(scope="session")
def content():
    """A batch in a form that can be compared, NaN and all."""

    def of(batch, *left_out):
        tree = {name: getattr(batch, name) for name in batch.__slots__} | {"schema": batch.schema.to_tree()}
        lists = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in tree.items()}
        return {key: repr(value) for key, value in lists.items() if key not in left_out}

    return of
