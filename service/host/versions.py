"""The versions of a model's network, with the specs that a rollback needs."""

import sqlite3
from typing import Any

import msgspec

from livegraft.builder.subnet import Subnet
from livegraft.intake.errors import NotFound
from livegraft.intake.limits import MAX_KEPT_VERSIONS
from livegraft.learner.codec import pack, unpack
from livegraft.learner.model import Model
from livegraft.service.host.events import now
from livegraft.service.host.store import Statement, Store

Json = dict[str, Any]

_ADD_SUBNETS = "INSERT OR REPLACE INTO subnets SELECT ?, key, NULL, value FROM json_each(?)"
_REMOVE_SUBNETS = "UPDATE subnets SET removed = ? WHERE model = ? AND id IN (SELECT value FROM json_each(?))"
_DROP_FITS = (
    "DELETE FROM subnets WHERE model = ? AND removed IS NOT NULL"
    " AND json_extract(data, '$.origin') = 'evolved' AND json_array_length(data, '$.weights')"
)


class Versions:
    def __init__(self, store: Store, key: int, model: Model) -> None:
        self._store = store
        self._key = key
        self._live = [subnet.id for subnet in model.subnets]

    def begin(self, model: Model, cause: str) -> list[Statement]:
        """Records the version with which a model is created or imported."""
        self._live = []
        subnets = model.network()["subnets"]
        return self.record(
            {"version": model.version, "row": model.rows, "cause": cause, "added": subnets, "removed": []}
        )

    def record(self, swap: Json) -> list[Statement]:
        """What to commit with a swap event."""
        version, removed = swap["version"], [subnet["id"] for subnet in swap["removed"]]
        added = {each["id"]: Subnet(each["spec"], each["origin"]) for each in swap["added"]}
        self._live = [each for each in self._live if each not in removed] + list(added)
        entry = {
            "version": version,
            "time": now(),
            "subnets": self._live,
            **{key: swap.get(key) for key in ("row", "cause", "restored", "loss_before", "loss_after")},
            **{key: [_in_brief(subnet) for subnet in swap[key]] for key in ("added", "removed")},
        }
        statements: list[Statement] = [
            ("INSERT INTO versions VALUES (?, ?, ?)", (self._key, version, pack(entry))),
            (_ADD_SUBNETS, (self._key, _as_json(added))),
            (_REMOVE_SUBNETS, (version, self._key, _as_json(removed))),
        ]
        if (expired := version - MAX_KEPT_VERSIONS) >= 0:
            statements += [
                ("DELETE FROM versions WHERE model = ? AND version <= ?", (self._key, expired)),
                ("DELETE FROM subnets WHERE model = ? AND removed <= ?", (self._key, expired + 1)),
            ]
        return statements

    def drop_fits(self) -> Statement:
        """Stored weights answer for single rows and ids, so they go with forgotten rows. No rollback needs them."""
        return _DROP_FITS, (self._key,)

    async def history(self) -> list[Json]:
        """Oldest first."""
        query = "SELECT data FROM versions WHERE model = ? ORDER BY version"
        return await self._store.read(
            lambda connection: [unpack(data) for (data,) in connection.execute(query, (self._key,))]
        )

    async def subnets(self, version: int) -> list[Subnet]:
        return await self._store.read(lambda connection: _subnets(connection, self._key, version))


def newest_network(connection: sqlite3.Connection, key: int, after: int) -> tuple[int, list[Subnet], dict[str, int]]:
    """The newest version, its subnets, and for those that came after a version, the one in which they did."""
    (newest,) = connection.execute("SELECT max(version) FROM versions WHERE model = ?", (key,)).fetchone()
    query = "SELECT version, data FROM versions WHERE model = ? AND version > ? ORDER BY version"
    later = connection.execute(query, (key, after))
    added = {subnet["id"]: version for version, data in later for subnet in unpack(data)["added"]}
    return newest, _subnets(connection, key, newest), added


def _subnets(connection: sqlite3.Connection, key: int, version: int) -> list[Subnet]:
    span = "SELECT min(version), max(version) FROM versions WHERE model = ?"
    oldest, newest = connection.execute(span, (key,)).fetchone()
    if oldest is None or not oldest <= version <= newest:
        raise NotFound(f"there is no version {version}; versions {oldest} to {newest} are kept")
    query = "SELECT data FROM versions WHERE model = ? AND version <= ? ORDER BY version DESC"
    ids = unpack(connection.execute(f"{query} LIMIT 1", (key, version)).fetchone()[0])["subnets"]
    query = "SELECT id, data FROM subnets WHERE model = ? AND id IN (SELECT value FROM json_each(?))"
    found = dict(connection.execute(query, (key, _as_json(ids))))
    return [msgspec.json.decode(found[each], type=Subnet) for each in ids if each in found]


def forget_versions(key: int) -> list[Statement]:
    return [(f"DELETE FROM {table} WHERE model = ?", (key,)) for table in ("versions", "subnets")]


def _in_brief(subnet: Json) -> Json:
    return {"id": subnet["id"], "asks": subnet["asks"]}


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
