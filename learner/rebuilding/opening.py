"""A model from a stored tree, whichever release or engine wrote it."""

from typing import Any

from livegraft.intake.errors import Refused
from livegraft.learner import snapshot
from livegraft.learner.durable import Durable, engine_stamp
from livegraft.learner.history.parts import Shelf
from livegraft.learner.model import Model
from livegraft.learner.rebuilding import release_0_1
from livegraft.learner.rebuilding.relearning import rebuilt


def is_ours(tree: Any) -> bool:
    """Whether this very engine wrote it, and so can read its derived state."""
    return bool(tree["format"] == snapshot.FORMAT and tree["engine"] == engine_stamp())


def open_model(tree: Any, shelf: Shelf | None = None) -> Model:
    """Slow if another engine wrote the tree: then the model is relearned. Raises Refused."""
    with snapshot.refusing_damage("model"):
        if is_ours(tree):
            return Model.restore(tree, shelf)
        snapshot.check_formats(tree)
        elder = release_0_1.durable_of(tree) if tree["format"] == release_0_1.FORMAT else Durable.from_tree(tree, shelf)
        elder.history.shelf = shelf
        elder.search.check()
        model = rebuilt(elder, None)
    if model.rows < elder.history.rows_before + elder.history.rows:
        raise Refused("damaged model: its history does not replay")
    return model
