"""Boosted trees. LightGBM grows them, and they are then written out as complete trees, which the engine walks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.kinds.stack_layout import NONE, Grove
from livegraft.evolver.proposers.stacking.sample import Amount, Sample

# Each class has trees of its own, which is too slow for more.
MAX_TREE_OUTPUTS = 12
_COMMON = {
    "verbose": -1,
    "num_threads": 1,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 50_000,
}
_SAMPLED = {"feature_fraction": 0.5, "bagging_fraction": 0.6, "bagging_freq": 4}
# A rare class has almost no curvature, and would get leaves without limit.
_MAX_LEAF = 2.0
# The rows' worth of curvature by which a leaf is shrunk, and its fewest rows. With more, real extremes are missed.
_RIDGE, _LEAF_ROWS = 4.0, 5
# Growth ends when so many full steps' worth of trees have not taken this share off the loss.
_PATIENCE, _LEAST_GAIN, _JUDGED_EVERY = 4.0, 1e-4, 4


@dataclass(frozen=True)
class Growth:
    depth: int
    leaves: int
    rate: float
    most_trees: int


class Booster:
    """Bins the features once, for every fit to them."""

    def __init__(self, sample: Sample, features: Signals) -> None:
        """`features` are [row, feature]."""
        # It takes a second to load, which only a fit should pay.
        import lightgbm

        self._lightgbm, self._sample, self._features = lightgbm, sample, features
        labels = sample.targets.argmax(axis=1) if sample.outputs > 1 else sample.targets[:, 0]
        offsets = sample.offsets if sample.outputs > 1 else sample.offsets[:, 0]
        self._rows = lightgbm.Dataset(
            features,
            labels,
            weight=sample.weights,
            init_score=offsets,
            params=_COMMON,
        ).construct()

    def sketch(self, growth: Growth) -> Signals:
        """The margins that a small fit to all rows gives them, with the offsets."""
        model = self._lightgbm.train(self._settings(growth, 0), self._rows, growth.most_trees)
        return self._sample.offsets + self._margins(model, self._features)

    def grow(self, growth: Growth, member: int) -> tuple[list[Grove], Signals]:
        """A grove for each output, grown while the loss on the member's unseen rows falls, and its margins there."""
        seen, unseen = self._sample.split(member)
        settings = self._settings(growth, member)
        rows, judges = (self._rows.subset(each.tolist(), settings) for each in (seen, unseen))
        model = self._lightgbm.Booster(settings, rows).add_valid(judges, "unseen")
        least, patience = np.inf, round(_PATIENCE / growth.rate)
        for count in range(1, growth.most_trees + 1):
            model.update()
            if count % _JUDGED_EVERY == 1 and (loss := model.eval_valid()[0][2]) < least * (1 - _LEAST_GAIN):
                least, model.best_iteration = loss, count
            if count >= model.best_iteration + patience:
                break
        trees = np.array([_complete(text, growth.depth) for text in model.model_to_string().split("\nTree=")[1:]])
        outputs = self._sample.outputs
        groves = [Grove(output, growth.depth, trees[output::outputs]) for output in range(outputs)]
        return groves, self._margins(model, self._features[unseen])

    def _margins(self, model: Any, features: Signals) -> Signals:
        margins = model.predict(features, raw_score=True, num_threads=1)
        return np.asarray(margins, np.float32).reshape(len(features), -1)

    def _settings(self, growth: Growth, seed: int) -> dict[str, Any]:
        family = self._sample.family
        if isinstance(family, Amount):
            loss: dict[str, Any] = {"objective": "poisson", "poisson_max_delta_step": 0.1, "metric": "l2"}
        elif family.is_number:
            loss = {"objective": "l2"}
        elif family.takes_scalars:
            loss = {"objective": "binary", "max_delta_step": _MAX_LEAF}
        else:
            loss = {"objective": "multiclass", "num_class": self._sample.outputs, "max_delta_step": _MAX_LEAF}
        shape = {"max_depth": growth.depth, "num_leaves": growth.leaves, "min_data_in_leaf": _LEAF_ROWS}
        pace = {"learning_rate": growth.rate, "lambda_l2": _RIDGE * family.peak_curvature}
        return _COMMON | _SAMPLED | loss | shape | pace | {"seed": seed}


def _complete(text: str, depth: int) -> Signals:
    """One tree of LightGBM's text format, as the `forest` module lays it out. A leaf's number is negative there."""
    fields = dict(line.split("=", 1) for line in text.split("\n\n", 1)[0].splitlines()[1:])
    inputs, cuts, lefts, rights, leaves = (
        np.array(fields[name].split() or ["0"], np.float64)
        for name in ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
    )
    # A float32 is above a cut exactly if it is above the cut rounded down.
    near = np.clip(cuts, -NONE, NONE).astype(np.float32)
    cuts, children = np.where(near > cuts, np.nextafter(near, -np.inf), near), np.c_[lefts, rights].astype(int)
    level, nodes = np.array([0 if len(leaves) > 1 else -1]), []
    for _ in range(depth):
        is_split, at = level >= 0, level.clip(0)
        nodes.append(np.c_[inputs[at] * is_split, np.where(is_split, cuts[at], NONE)].ravel())
        level = np.where(is_split[:, None], children[at], level[:, None]).ravel()
    return np.concatenate([*nodes, leaves[~level]]).astype(np.float32)
