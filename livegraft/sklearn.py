"""livegraft as scikit-learn estimators. They need scikit-learn, which livegraft does not install."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import narwhals
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from livegraft.answer_frames import frame_of
from livegraft.embedded import Learner
from livegraft.frames import eager, is_frame
from livegraft.intake.errors import Refused

# The column that is added to the user's own.
_TARGET = "_target"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        search: bool | float = True,
        ordered: bool = False,
        effort: float = 1.0,
        settings: dict[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.search = search
        self.ordered = ordered
        self.effort = effort
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share in the reasons for the rows that it learned."""
        check_is_fitted(self)
        shares = {entry["column"]: entry["importance"] for entry in self.learner_.importance()}
        return np.array([shares.get(name, 0.0) for name in self._names])

    def _learn(self, rows: Any, labels: NDArray[Any], task: str, is_first: bool) -> None:
        check_consistent_length(rows, labels)
        frame = narwhals.from_native(rows, eager_only=True)
        frame = frame.with_columns(narwhals.new_series(_TARGET, labels, backend=frame.implementation))
        with _as_value_error():
            if is_first:
                own = {"task": task, "ordered": self.ordered, "effort": self.effort, "seed": self.random_state or 0}
                self.learner_ = Learner(target=_TARGET, progress=False, **own | (self.settings or {}))
            self.learner_.learn(frame.to_native())
        if self.search:
            self.learner_.search(seconds=None if self.search is True else self.search)

    def _predict(self, X: Any) -> Any:
        check_is_fitted(self)
        with _as_value_error():
            return self.learner_.predict(self._rows(X, is_first=False))

    def _rows(self, X: Any, is_first: bool) -> Any:
        """A frame with named columns may hold text, categories and times. All else must be numbers."""
        X = eager(X) if is_frame(X) else X
        if is_frame(X) and all(isinstance(name, str) for name in X.columns) and min(X.shape):
            validate_data(self, X, reset=is_first, skip_check_array=True)
            names = list(X.columns) if is_first else self._names
            rows = narwhals.maybe_reset_index(narwhals.from_native(X, eager_only=True))
            rows = rows.rename(dict(zip(rows.columns, names, strict=True))).to_native()
        else:
            array = validate_data(self, X, reset=is_first, dtype=np.float64, ensure_all_finite="allow-nan")
            names = [f"x{index}" for index in range(array.shape[1])] if is_first else self._names
            rows = frame_of(dict(zip(names, array.T, strict=True)), "polars")
        if is_first:
            self._names: list[str] = names
        return rows


class LivegraftRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts a number. The fitted `Learner` is `learner_`.

    `search` is whether to evolve the network after learning, or for how many seconds. `ordered` says that rows follow
    each other in time, and `settings` holds any other settings, such as `{"time": "date"}`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, is_first=True)

    def partial_fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, is_first=not hasattr(self, "learner_"))

    def predict(self, X: Any) -> NDArray[np.float64]:
        return np.array(self._predict(X)["value"], np.float64)

    def _fit(self, X: Any, y: Any, is_first: bool) -> Self:
        self._learn(self._rows(X, is_first), _labels(self, y, np.float64), "regression", is_first)
        return self


class LivegraftClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts a class. The fitted `Learner` is `learner_`, which knows each class by its place in `classes_`.

    `search` is whether to evolve the network after learning, or for how many seconds. `ordered` says that rows follow
    each other in time, and `settings` holds any other settings, such as `{"time": "date"}`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, None, is_first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """The first call settles the classes: those in `classes`, or else those in `y`."""
        return self._fit(X, y, classes, is_first=not hasattr(self, "learner_"))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        answers = self._predict(X)
        keys, unseen = (f"p:{index}" for index in range(len(self.classes_))), np.zeros(len(answers))
        return np.column_stack([answers[key] if key in answers.columns else unseen for key in keys])

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _fit(self, X: Any, y: Any, classes: Any, is_first: bool) -> Self:
        rows, labels = self._rows(X, is_first), _labels(self, y, None)
        check_classification_targets(labels)
        if is_first:
            self.classes_ = unique_labels(labels if classes is None else classes)
        if len(unknown := np.setdiff1d(labels, self.classes_)):
            raise ValueError(f"{unknown[0]} is not among the classes of the first call; name all of them in `classes`")
        self._learn(rows, self.classes_.searchsorted(labels), "classification", is_first)
        return self


def _labels(estimator: _Estimator, y: Any, dtype: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    return np.asarray(column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True))


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise ValueError(str(error)) from None
