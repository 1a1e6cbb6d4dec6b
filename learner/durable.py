"""The part of a model that no release may lose. Everything else is derived from it, and can be learned again.

Its tree is a stored format. The derived state is not: it is stamped with the engine that made it, and only that
engine reads it.
"""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from livegraft import builder, evolver
from livegraft.builder.subnet import Subnet
from livegraft.intake.batch import Schema
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import Answers, answers_of
from livegraft.learner.history.kept import History
from livegraft.learner.history.parts import Count, Shelf
from livegraft.learner.history.taught import Taught
from livegraft.learner.rows.trees import array_of
from livegraft.learner.search import Search
from livegraft.learner.state import State
from livegraft.learner.swapping.lineage import Lineage

# Of the lineage and the search, these last. The rest counts labels in ways that only one engine knows.
LASTING_LINEAGE = "version", "since", "came", "left", "retired", "barred", "relearned_at"
LASTING_SEARCH = "population", "rounds", "candidates", "former", "regime", "lineages"


@functools.cache
def engine_stamp() -> str:
    """A digest of all the source that makes derived state, so that no change to it can go unnoticed."""
    digest = hashlib.sha256()
    for folder in (*builder.__path__, *evolver.__path__, str(Path(__file__).parent)):
        for path in sorted(Path(folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@dataclass
class Durable:
    settings: Settings
    frozen: bool
    schema: Schema
    history: History
    # How many it has learned in its life.
    labels: int
    subnets: tuple[Subnet, ...]
    lineage: Lineage
    search: Search
    # It is whole only if the history lacks some of the rows that taught it.
    taught: Taught
    # The ids of the rows that await their labels, and the answers that they got.
    awaited: list[str]
    served: Answers

    @classmethod
    def of(cls, model: State, rows: int | None = None) -> "Durable":
        """Only reads. Later writes do not change it. With `rows` it needs no shelf, and has only the newest."""
        history, awaited = model.history.copy(), model.ids.awaited(model.rows)
        is_cut = history.rows_before > 0 or (rows is not None and rows < history.rows)
        taught = Taught.of(model.track.engine, history.last_batch, is_whole=is_cut)
        if rows is not None:
            history = history.newest(max(rows, model.rows - min(awaited.values(), default=model.rows)), taught)
        return cls(
            model.settings,
            model.frozen,
            model.schema,
            history,
            model.history.labels_before + model.track.labels_taken,
            model.subnets,
            _lasting(msgspec.to_builtins(model.lineage), LASTING_LINEAGE, Lineage),
            lasting_search(msgspec.to_builtins(model.search)),
            taught,
            list(awaited),
            answers_of([model.served(list(awaited.values()))], model.schema),
        )

    def to_tree(self) -> dict[str, Any]:
        """Without the lineage and the search, which the snapshot has whole."""
        return {
            "settings": self.settings.model_dump(mode="json"),
            "frozen": self.frozen,
            "schema": self.schema.to_tree(),
            "history": self.history.to_tree(),
            "labels": self.labels,
            "subnets": msgspec.to_builtins(self.subnets),
            "taught": self.taught.to_tree(),
            # As one value, since an import may hold only so many.
            "awaited": {"ids": msgspec.json.encode(self.awaited), "answers": self.served.table},
        }

    @classmethod
    def from_tree(cls, tree: Any, shelf: Shelf | None) -> "Durable":
        settings, schema = Settings(**tree["settings"]), Schema.from_tree(tree["schema"])
        awaited = msgspec.json.decode(tree["awaited"]["ids"], type=list[str])
        return cls(
            settings,
            bool(tree["frozen"]),
            schema,
            History.from_tree(tree["history"], settings, shelf),
            msgspec.convert(tree["labels"], Count),
            msgspec.convert(tree["subnets"], tuple[Subnet, ...]),
            _lasting(tree["lineage"], LASTING_LINEAGE, Lineage),
            lasting_search(tree["search"]),
            Taught.from_tree(tree["taught"]),
            awaited,
            answers_of([array_of(tree["awaited"]["answers"], np.float64, (len(awaited), None))], schema),
        )


def lasting_search(tree: Any) -> Search:
    search: Search = _lasting(tree, LASTING_SEARCH, Search)
    return search


def _lasting(tree: Any, keys: tuple[str, ...], kind: type) -> Any:
    return msgspec.convert({key: tree[key] for key in keys if key in tree}, kind)
