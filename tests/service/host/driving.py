"""Shorthand for calling a hosted model as the routes do."""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.reliability import PROBE, table
from livegraft.intake.convert import convert_json
from livegraft.intake.settings import Settings
from livegraft.service.host.database import FILE_NAME


def converter(rows, purpose, skip=False):
    return lambda settings, schema: convert_json(rows, settings, schema, purpose, skip=skip), 60 * len(rows)


def some_rows(first, count):
    return table(first, count).to_dicts()


async def learn(hosted, rows, **options):
    return await hosted.learn(*converter(rows, "learn", options.get("skip", False)), **options)


async def predict(hosted, rows=(PROBE,), **options):
    version, answers = await hosted.predict(*converter(list(rows), "predict"), **options)
    return version, answers.table.tolist()


async def taught(host, rows=300, name="m", **settings):
    hosted, _ = await host.create(name, Settings(target="y", **settings))
    await learn(hosted, some_rows(0, rows))
    return hosted


async def state_of(hosted):
    return await hosted.status(), await hosted.network(), await predict(hosted)


async def events_of(host, kind, name="m"):
    return [json.loads(event.data) for event in await host.events.read(name) if event.type == kind]


def crash_image(host, *damage):
    """A folder with what a kill would leave now, changed by some SQL statements."""
    folder = Path(tempfile.mkdtemp(dir=host._store.path.parent.parent))
    with closing(sqlite3.connect(host._store.path)) as store:
        store.execute("VACUUM INTO ?", (str(folder / FILE_NAME),))
    with closing(sqlite3.connect(folder / FILE_NAME)) as copy:
        copy.executescript(";".join(damage))
    return folder


async def until(condition, seconds=240):
    """The first true result of an async function. The wait allows for a worker that has to compile."""
    async with asyncio.timeout(seconds):
        while not (result := await condition()):
            await asyncio.sleep(0.02)
    return result
