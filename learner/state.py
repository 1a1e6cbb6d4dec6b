"""All that a model holds. Views and snapshots read it; `Model` is what changes it."""

from livegraft.builder.compiled import Numbers
from livegraft.builder.subnet import Subnet
from livegraft.intake.batch import Schema
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import USUAL, Asked
from livegraft.learner.curve import Curve
from livegraft.learner.history.kept import History
from livegraft.learner.history.promises import Promises
from livegraft.learner.history.reading import KeptRows
from livegraft.learner.rows.ids import Ids
from livegraft.learner.search import Search
from livegraft.learner.swapping.lineage import Lineage
from livegraft.learner.track import Track


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.frozen = settings, False
        self.track, self.lineage, self.search, self.curve = Track(settings), Lineage(), Search(), Curve()
        self.ids = Ids(self.track.line.label_window)
        self.history, self.promises = History(settings), Promises()

    @property
    def schema(self) -> Schema:
        return self.track.schema

    @property
    def version(self) -> int:
        return self.lineage.version

    @property
    def rows(self) -> int:
        return self.track.rows

    @property
    def labels(self) -> int:
        return self.track.labels

    @property
    def subnets(self) -> tuple[Subnet, ...]:
        return self.track.engine.network.subnets

    def kept_rows(self) -> KeptRows:
        """Quick, and only reads."""
        start = max(self.rows - self.settings.keep_rows, self.history.rows_before)
        return KeptRows(self.history.copy(), self.settings, self.schema, self.ids.window, start, self.rows)

    def served(self, positions: list[int], asked: Asked = USUAL) -> Numbers:
        """The answers that were given to these steps."""
        return self.promises.kept(positions, self.track.served(positions, asked))
