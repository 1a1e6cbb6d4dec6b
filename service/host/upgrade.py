"""A journal that another engine wrote. Its rows are learned as new ones are, and its swaps are only read.

The swaps that a model makes for itself are not in the journal, so the table of versions says how it ended.
"""

import sqlite3
from typing import Any

from livegraft.learner.durable import lasting_search
from livegraft.learner.history.taught import Taught
from livegraft.learner.model import Model
from livegraft.learner.rebuilding import release_0_1
from livegraft.learner.rebuilding.relearning import swap_to
from livegraft.service.host.versions import newest_network


class Upgrade:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._version, self._since = model.version, dict(model.lineage.since)
        self._begun: Taught | None = None
        self._taught: Taught | None = None

    def begin_swap(self, tree: Any) -> None:
        self._begun = Taught.from_tree(tree["taught"]) if "taught" in tree else release_0_1.scales_of(tree["scales"])

    def commit_swap(self) -> None:
        self._taught = self._begun

    def restore_search(self, tree: Any) -> None:
        self._model.search = release_0_1.search_of(tree) if "era" in tree else lasting_search(tree)

    def finish(self, connection: sqlite3.Connection, key: int) -> None:
        """Gives the model the version and the subnets that its users last saw."""
        model = self._model
        version, subnets, added = newest_network(connection, key, self._version)
        fresh = model.current_scales()
        if self._taught or subnets != list(model.subnets):
            swap_to(model, subnets, self._taught.scales(fresh, is_trusted=True) if self._taught else fresh)
        lineage = model.lineage
        lineage.since = self._since | {name: (number, model.labels) for name, number in added.items()}
        lineage.follow(model.subnets, version, model.rows, model.labels)
        for subnet in model.subnets:
            if subnet.origin != "base" and subnet.id in added:
                lineage.came[subnet.id] = model.history.last_batch
