"""The peers. Each predicts a row before it is shown the label, and none is tuned for a stream.

Each runs on the plain columns, or with the lags, differences and seasons that a data scientist would add.
"""

import time
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

FEATURES = "plain", "lags"
_DAY = 86400


def run_peer(name, stream, features):
    """Its answers, or None if it cannot take the stream; and the CPU-seconds of learning and predicting."""
    with warnings.catch_warnings(action="ignore"):
        prepared = table(stream, features == "lags")
        # Loads its libraries, so that neither the import nor their threads are timed.
        PEERS[name](*(part[:20] for part in prepared[:3]), prepared[3])
        with threadpool_limits(1):
            began = time.process_time()
            return PEERS[name](*prepared), time.process_time() - began


def table(stream, lags):
    """Features, target, the previous target of the same entity, and the number of classes."""
    frame, y = stream.rows.drop(columns=stream.target), pd.Series(stream.truth)
    classes = 0 if stream.task == "regression" else y.nunique()
    entity = frame[stream.stream_column] if stream.stream_column else pd.Series(0, frame.index)
    numeric = frame.select_dtypes("number").columns.difference([stream.time_column, stream.stream_column])
    seasons = []
    if stream.time_column:
        stamp = frame.pop(stream.time_column)
        if not pd.api.types.is_numeric_dtype(stamp):
            stamp = pd.to_datetime(stamp, utc=True, format="mixed")
            frame["_hour"], frame["_weekday"] = stamp.dt.hour + stamp.dt.minute / 60, stamp.dt.day_of_week
            step = max(stamp.groupby(entity).diff().median().total_seconds(), 1)
            seasons = [round(s / step) for s in (_DAY, 7 * _DAY, 365.25 * _DAY) if 4 < s / step <= 400]
    past = y.groupby(entity)
    if lags:
        add_past_labels(frame, past, classes, seasons)
        for name in numeric[:20]:
            frame[f"_d{name}"] = frame[name].groupby(entity).diff()
            for k in (1, 2, 3, 4) if len(numeric) <= 2 else ():
                frame[f"_{name}{k}"] = frame[name].groupby(entity).shift(k)
    for name in frame.columns.difference(frame.select_dtypes("number").columns):
        frame[name] = frame[name].astype("category")
    return frame, y.to_numpy(), past.shift().fillna(0).to_numpy(), classes


def add_past_labels(frame, past, classes, seasons):
    if classes > 2:
        for k in (1, 2):
            frame[f"_y{k}"] = past.shift(k).astype("string")
        return
    for k in sorted({*range(1, 9), *seasons, *(s + 1 for s in seasons)}):
        frame[f"_y{k}"] = past.shift(k)
    frame["_mean24"] = past.transform(lambda s: s.shift().rolling(24, min_periods=1).mean())
    for k in () if classes else (1, 2, *seasons):
        frame[f"_dy{k}"] = past.shift(k) - past.shift(k + 1)


def dense(frame):
    return pd.get_dummies(frame, dtype=float).astype(float).ffill().fillna(0.0)


def scaled(frame):
    x = dense(frame)
    return ((x - x.expanding().mean()) / x.expanding().std()).fillna(0.0).clip(-8, 8).to_numpy()


def naive(frame, y, last, classes):
    """The previous label; for classes, how often each label has followed the previous one."""
    if not classes:
        return last
    counts, out = np.full((classes, classes), 1 / classes), np.empty((len(y), classes))
    for t, (before, now) in enumerate(zip(last.astype(int), y, strict=True)):
        out[t] = counts[before] / counts[before].sum()
        counts[before, now] += 1
    return out


def river(make):
    def run(frame, y, last, classes):
        model = make(classes)
        out = np.zeros((len(y), classes) if classes else len(y))
        base = last if "_y1" in frame and not classes else np.zeros(len(y))
        rows = dense(frame).to_dict("records") if frame.shape[1] else [{"one": 1.0}] * len(y)
        for t, x in enumerate(rows):
            if classes:
                for label, p in model.predict_proba_one(x).items():
                    out[t, int(label)] = p
                model.learn_one(x, bool(y[t]) if classes == 2 else int(y[t]))
            else:
                out[t] = base[t] + (model.predict_one(x) or 0.0)
                model.learn_one(x, y[t] - base[t])
        return np.nan_to_num(out)

    return run


def linear_model(classes):
    from river import linear_model as lm
    from river import optim
    from river import preprocessing as pre

    if not classes:  # the default SGD diverges on several of these streams
        return pre.StandardScaler() | pre.TargetStandardScaler(lm.LinearRegression(optim.AdaGrad()))
    return pre.StandardScaler() | (lm.LogisticRegression() if classes == 2 else lm.SoftmaxRegression())


def forest_model(classes):
    from river import forest

    return forest.ARFClassifier(seed=1) if classes else forest.ARFRegressor(seed=1)


def vw(frame, y, last, classes):
    import vowpalwabbit

    flags = {0: "", 2: "--loss_function logistic --link logistic"}.get(
        classes, f"--oaa {classes} --probabilities --loss_function logistic"
    )
    model = vowpalwabbit.Workspace(f"--quiet {flags}")
    base = last if "_y1" in frame and not classes else np.zeros(len(y))
    out = np.zeros((len(y), classes) if classes else len(y))
    for t, x in enumerate(scaled(frame) if frame.shape[1] else np.ones((len(y), 1))):
        line = "| " + " ".join(f"f{i}:{v:.5g}" for i, v in enumerate(x))
        p = model.predict(line)
        out[t] = base[t] + p if not classes else (1 - p, p) if classes == 2 else p
        label = y[t] - base[t] if not classes else 2 * y[t] - 1 if classes == 2 else y[t] + 1
        model.learn(f"{label} {line}")
    return out


def lightgbm(frame, y, last, classes):
    """Refitted on all rows so far, every 250 rows at first and then after each 5 % more."""
    import lightgbm as lgb

    out = naive(frame, y, last, classes).astype(float)
    if not frame.shape[1]:
        return out
    base = last if "_y1" in frame and not classes else np.zeros(len(y))
    objective = {0: {"objective": "l2"}, 2: {"objective": "binary"}}.get(
        classes, {"objective": "multiclass", "num_class": classes}
    )
    params = {**objective, "verbose": -1, "num_threads": 1, "learning_rate": 0.07, "lambda_l2": 1.0}
    frame = frame.set_axis(range(frame.shape[1]), axis=1)
    start = len(y) // 10
    while start < len(y):
        stop = start + max(250, start // 20)
        model = lgb.train(params, lgb.Dataset(frame[:start], (y - base)[:start]), 100)
        p = model.predict(frame[start:stop], num_threads=1)
        out[start:stop] = base[start:stop] + p if not classes else np.c_[1 - p, p] if classes == 2 else p
        start = stop
    return out


def esn(frame, y, last, classes, leak_rate=0.5):
    """A 100-unit echo state network beside its inputs, read out by recursive least squares."""
    from reservoirpy.nodes import RLS, Reservoir

    if classes or not frame.shape[1]:
        return None
    x = scaled(frame)
    states = Reservoir(100, lr=leak_rate, sr=0.9, input_scaling=0.3, seed=1).run(x)
    base = last if "_y1" in frame else np.zeros(len(y))
    features, out = np.c_[np.ones(len(y)), x, states], base.copy()
    readout = RLS(alpha=1.0, fit_bias=False, forgetting=0.9999)
    readout.initialize(features[:1], np.zeros((1, 1)))
    for t, row in enumerate(features):
        out[t] += readout.step(row)[0]  # partial_fit's own return value has seen the label
        readout.partial_fit(row[None], np.array([[y[t] - base[t]]]))
    return out


PEERS = {
    "naive": naive,
    "river-linear": river(linear_model),
    "vowpal-wabbit": vw,
    "reservoirpy": esn,
    "lightgbm-refit": lightgbm,
    "river-arf": river(forest_model),
}
