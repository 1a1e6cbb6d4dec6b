"""livegraft as River estimators, for its pipelines and evaluations. livegraft does not install River."""

from collections.abc import Iterator
from typing import Any

from river import base

from livegraft.embedded import Learner

# The column that is added to the user's own.
_TARGET = "_target"


class _Estimator(base.Estimator):
    _task: str

    def __init__(
        self,
        search: bool = True,
        ordered: bool = True,
        effort: float = 1.0,
        settings: dict[str, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        self.search = search
        self.ordered = ordered
        self.effort = effort
        self.settings = settings
        self.seed = seed
        self._names: set[Any] = set()
        own = {"task": self._task, "ordered": ordered, "effort": effort, "seed": seed or 0}
        self.learner = Learner(target=_TARGET, progress=False, **own | (settings or {}))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"search": False}

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        if not self._names.issuperset(x):
            # The order in which columns first come decides how sums are rounded, and must not be the dict's.
            x = {name: x[name] for name in sorted(x, key=str)}
            self._names.update(x)
        self.learner.learn_one(x, y, search=self.search)


class LivegraftRegressor(_Estimator, base.Regressor):
    """Predicts a number. Its `Learner` is `learner`, and `settings` holds any other settings of that.

    With `search`, a call of `learn_one` now and then runs a round of the search, as a backtest does.
    """

    _task = "regression"

    def predict_one(self, x: dict[Any, Any]) -> float:
        return float(self.learner.predict_one(x) or 0.0)


class LivegraftClassifier(_Estimator, base.Classifier):
    """Predicts a class. Its `Learner` is `learner`, and `settings` holds any other settings of that.

    With `search`, a call of `learn_one` now and then runs a round of the search, as a backtest does.
    """

    _task = "classification"

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self.learner.predict_one(x)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return self.learner.predict_proba_one(x)
