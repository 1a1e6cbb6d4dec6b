import asyncio
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from livegraft.intake.errors import Refused, Unavailable
from livegraft.learner.codec import unpack
from livegraft.service.host import records
from livegraft.service.host.database import FILE_NAME
from livegraft.service.host.store import JOURNAL, JournalEnd, Store

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(tmp_path):
    opened = Store(tmp_path)
    yield opened
    await opened.close()


def limit_pages(store, pages):
    store._connection.execute(f"PRAGMA max_page_count = {pages}")


async def positions(store):
    return [each.position for each in await store.read(lambda db: records.find(db, 1, JOURNAL))]


async def test_every_commit_is_synced(store):
    full = 2
    assert store._connection.execute("PRAGMA synchronous").fetchone() == (full,)
    assert await store.query("PRAGMA journal_mode") == [("wal",)]


async def test_entries_given_together_share_a_record_unless_cut(store):
    cursor = JournalEnd(1, 0)
    waiting = [store.append(cursor, b"entry") for _ in range(30)]
    store.cut(cursor)
    await asyncio.gather(*waiting, store.append(cursor, b"entry"))
    assert await positions(store) == [0, 30]


async def test_nothing_follows_a_lost_entry(store):
    unlucky, other = JournalEnd(1, 0), JournalEnd(2, 0)
    limit_pages(store, 1)
    lost = store.append(unlucky, bytes(1 << 20))
    await asyncio.sleep(0)
    queued = store.append(unlucky, b"small enough to fit")
    for waiting in (lost, queued, store.require_writable()):
        with pytest.raises(Unavailable, match="full"):
            await waiting

    limit_pages(store, 1 << 20)
    await store.require_writable()
    await store.append(other, b"entry")
    with pytest.raises(Unavailable):
        await store.append(unlucky, b"entry")
    assert await positions(store) == []


async def test_a_folder_serves_one_store_at_a_time(tmp_path):
    first = Store(tmp_path)
    with pytest.raises(Refused, match="another server"):
        Store(tmp_path)
    await first.close()
    await Store(tmp_path).close()


def test_a_newer_store_is_refused_as_newer(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(Refused, match="newer livegraft: it has store format 3"):
        Store(tmp_path)


def test_a_file_that_is_no_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / FILE_NAME).write_text("notes " * 100)
    with pytest.raises(Refused, match="cannot open the store"):
        Store(tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == "notes " * 100


async def test_a_large_record_is_written_and_deleted_in_pieces(store):
    kept, tree = records.Records(store), np.arange(200_000.0)
    async with kept.staged(tree) as staged:
        await kept.sweep()
        await store.commit([staged.insert(1, "large", 0)])
    async with kept.staged(tree):
        assert await store.query("SELECT count(*) FROM pieces") == [(8,)]
    await store.settle()
    await kept.sweep()
    assert await store.query("SELECT count(*) FROM pieces") == [(4,)]
    loaded = await store.read(lambda db: records.find(db, 1, "large")[0].load(db))
    assert np.array_equal(unpack(loaded), tree)

    await kept.discard("model = ?", 1)
    assert await store.query("SELECT * FROM pieces") == await store.query("SELECT * FROM records") == []
