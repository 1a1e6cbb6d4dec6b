"""Upload a table, wait until the search rests, and predict rows whose labels never come. A real server, with defaults.

The peers have one thread, and stop early on the last tenth of the training rows. LightGBM takes the better of two
sizes of tree. CatBoost must be installed.

suite FOLDER    the tables of the folder's manifest.json, each NAME.parquet with its label in `y` and its test rows last
growth          one simulated table at 10,000, 100,000 and 1,000,000 rows
rare            a simulated class of 1 %, with 26,000 product ids: as text, and as whole numbers
serving FOLDER  the first table's model, against LightGBM's behind FastAPI. It needs wrk and the `serving-peers`
"""

import argparse
import io
import json
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.serving_load import load, running
from benchmarks.usage import cpu_seconds, megabytes, peak_megabytes

MODEL = "/v1/models/table"
PARQUET = {"Content-Type": "application/vnd.apache.parquet"}
# The least probability that a loss counts.
FLOOR = 1e-4


def orders(count, seed):
    """Smooth effects, thresholds and interactions among twelve numbers, two categories and 2,000 customers."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed)
    x, customer = random.normal(size=(12, count)), random.integers(2000, size=count)
    region, channel = random.integers(12, size=count), random.integers(4, size=count)
    y = 2 * np.sin(x[0] * x[1]) + np.abs(x[2]) * (x[3] > 0.5) + x[4] * world.normal(size=12)[region] / 2
    y += np.tanh(x[5] + x[6] - x[7]) + (channel == 2) * np.maximum(x[8], 0) + world.normal(size=2000)[customer] / 2
    ids = {"customer": customer, "region": region, "channel": channel}
    table = pl.DataFrame({**{f"x{at}": each for at, each in enumerate(x)}, **ids, "y": y + random.normal(size=count)})
    return table.with_columns(pl.format("v{}", name).alias(name) for name in ids)


def returns(count, seed):
    """About one order in a hundred comes back. A few products sell often, and most seldom."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed)
    popularity = 1 / (np.arange(26_000) + 30.0)
    product = world.permutation(26_000)[random.choice(26_000, count, p=popularity / popularity.sum())]
    shop, size, x = random.integers(300, size=count), random.integers(6, size=count), random.normal(size=(4, count))
    margin = 2.5 * world.normal(size=26_000)[product] + 0.6 * world.normal(size=300)[shop] + x[0] * (1 + (size > 3)) / 2
    margin += 0.8 * world.normal(size=(300, 6))[shop, size] + 2 * (x[1] > 1.5) * (x[2] < 0) - 8.3
    columns = {"product_id": product + 100_000, "shop": shop, "size": size, "price": np.exp(x[0]), "age": x[1]}
    columns |= {"discount": x[2], "weight": x[3], "y": np.where(random.logistic(size=count) < margin, "yes", "no")}
    return pl.DataFrame(columns).with_columns(pl.format("v{}", name).alias(name) for name in ("shop", "size"))


def a_server():
    return running(
        lambda port, folder: [
            sys.executable,
            "-m",
            "livegraft.service.cli",
            "serve",
            "--port",
            port,
            "--data",
            folder,
            "--evolvers",
            1,
        ],
        "/readyz",
    )


def post(server, route, frame):
    frame.write_parquet(body := io.BytesIO())
    return server.http.post(f"{MODEL}/{route}", content=body.getvalue(), headers=PARQUET).raise_for_status().json()


def classes_of(train):
    return sorted(train["y"].unique()) if train["y"].dtype == pl.String else []


def teach(server, train):
    """Returns the most megabytes that the server and its workers held at once during the search."""
    server.http.delete(MODEL)
    task = "classification" if classes_of(train) else "regression"
    server.http.put(MODEL, json={"target": "y", "task": task, "ordered": False}).raise_for_status()
    post(server, "learn", train)
    most = 0
    while server.http.get(MODEL).json()["evolver"]["state"] != "idle":
        most = max(most, megabytes(server))
        time.sleep(0.25)
    return most


def by_livegraft(server, train, test):
    """Each learner gives a number or the probability of each class for each test row, and its CPU-seconds."""
    began, classes = cpu_seconds(server), classes_of(train)
    print(f"at most {teach(server, train)} MB at once; the peaks add up to {peak_megabytes(server)} MB")
    answers = post(server, "predict", test.drop("y"))["predictions"]
    answers = [[each["probabilities"][name] for name in classes] if classes else each["value"] for each in answers]
    return np.array(answers), cpu_seconds(server) - began


def coded(train):
    """The categories of each text column, and a function that gives a frame's inputs with their codes."""
    texts = [name for name, kind in train.drop("y").schema.items() if not kind.is_numeric()]
    names = {name: train[name].cast(pl.String).drop_nulls().unique(maintain_order=True).to_list() for name in texts}
    codes = [pl.col(name).cast(pl.String).cast(pl.Enum(own), strict=False).to_physical() for name, own in names.items()]
    return names, lambda frame: frame.drop("y").with_columns(codes).cast(pl.Float64).to_numpy()


def labels_of(frame, classes):
    return (frame["y"].cast(pl.Enum(classes)).to_physical() if classes else frame["y"]).to_numpy()


def tuned_lightgbm(train):
    (names, inputs), classes, cut = coded(train), classes_of(train), len(train) * 9 // 10
    x, y = inputs(train), labels_of(train, classes)
    categories = [train.drop("y").columns.index(name) for name in names]
    settings = {"objective": {0: "l2", 2: "binary"}.get(len(classes), "multiclass"), "verbose": -1, "num_threads": 1}
    settings |= {"num_class": len(classes) if len(classes) > 2 else 1}
    settings |= {"learning_rate": 0.06, "lambda_l2": 3.0, "feature_fraction": 0.8, "early_stopping_round": 40}
    rows = lightgbm.Dataset(x[:cut], y[:cut], categorical_feature=categories)
    judges = [rows.create_valid(x[cut:], y[cut:])]
    fits = [lightgbm.train(settings | {"num_leaves": leaves}, rows, 1500, judges) for leaves in (15, 127)]
    return min(fits, key=lambda fit: min(fit.best_score["valid_0"].values()))


def by_lightgbm(server, train, test):
    began = time.process_time()
    answers = tuned_lightgbm(train).predict(coded(train)[1](test), num_threads=1)
    return np.c_[1 - answers, answers] if len(classes_of(train)) == 2 else answers, time.process_time() - began


def by_catboost(server, train, test):
    import catboost

    began, texts, classes, cut = time.process_time(), list(coded(train)[0]), classes_of(train), len(train) * 9 // 10
    x, asked = (each.drop("y").with_columns(pl.col(texts).cast(pl.String).fill_null("")) for each in (train, test))
    y, kind = labels_of(train, classes), catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = kind(iterations=500, learning_rate=0.12, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(x[:cut], y[:cut], texts, eval_set=(x[cut:], y[cut:]), early_stopping_rounds=30)
    return (model.predict_proba if classes else model.predict)(asked), time.process_time() - began


def compare(name, server, train, test, learners):
    classes = classes_of(train)
    truths = labels_of(test, classes)
    for learner in learners:
        answers, seconds = LEARNERS[learner](server, train, test)
        if classes:
            score = f"log loss {-np.log(answers[np.arange(len(test)), truths].clip(FLOOR)).mean():.4f}"
            score += f", PR-AUC {average_precision_score(truths, answers[:, 1]):.4f}" * (len(classes) == 2)
        else:
            score = f"RMSE {np.sqrt(np.mean((answers - truths) ** 2)):.5g}"
        print(f"{name}, {learner}: {score}, {seconds:.1f} CPU-seconds", flush=True)


def tables(folder):
    for entry in json.loads((folder / "manifest.json").read_text()):
        if entry["kind"] == "table":
            table = pl.read_parquet(folder / f"{entry['name']}.parquet")
            yield entry["name"], table[: -entry["test_rows"]], table[-entry["test_rows"] :]


def suite(server, options):
    for name, train, test in tables(options.folder):
        compare(name, server, train, test, options.learners)


def growth(server, options):
    for rows in (10_000, 100_000, 1_000_000):
        compare(f"{rows:,} rows", server, orders(rows, 1), orders(50_000, 2), options.learners)


def rare(server, options):
    train, test = returns(150_000, 1), returns(150_000, 2)
    as_text = [each.with_columns(pl.format("p{}", "product_id")) for each in (train, test)]
    print(f"{(train['y'] == 'yes').mean():.2%} of the rows, {train['product_id'].n_unique():,} products")
    compare("ids as text", server, *as_text, options.learners)
    compare("ids as numbers", server, train, test, options.learners[:1])


def serving(server, options):
    _, train, test = next(tables(options.folder))
    teach(server, train)
    model, (names, inputs) = tuned_lightgbm(train), coded(train)
    bodies = [{"rows": [row]} for row in test.drop("y")[:500].to_dicts()]
    with tempfile.TemporaryDirectory() as saved:
        model.save_model(Path(saved, "model.txt"))
        Path(saved, "columns.json").write_text(json.dumps({name: names.get(name) for name in test.drop("y").columns}))
        peer = [options.peers_python, Path(__file__).with_name("serving_peers.py"), "FastAPI + LightGBM"]
        with running(lambda port, _: [*peer, port, saved], "/docs") as other:
            for name, each, path in ("livegraft", server, f"{MODEL}/predict"), (peer[-1], other, "/predict"):
                run = load(each, path, bodies, 5, 16)
                print(f"{name}: {run.requests / run.cpu_seconds:,.0f} single predictions a CPU-second")
    run = load(server, f"{MODEL}/predict", [{"rows": test.drop("y")[:1000].to_dicts()}], 5, 2)
    rows, began = inputs(test), time.process_time()
    model.predict(rows, num_threads=1)
    print(f"LightGBM's own predict, on an array: {(time.process_time() - began) / len(rows) * 1e6:.1f} µs a row")
    print(f"livegraft over HTTP, 1,000 JSON rows at a time: {run.cpu_seconds / run.requests * 1e3:.1f} µs a row")


LEARNERS = {"livegraft": by_livegraft, "lightgbm": by_lightgbm, "catboost": by_catboost}
TRIALS = {each.__name__: each for each in (suite, growth, rare, serving)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trial", choices=TRIALS)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--peers-python", default=sys.executable, help="of an environment with FastAPI and LightGBM")
    options = parser.parse_args()
    with a_server() as server:
        TRIALS[options.trial](server, options)


if __name__ == "__main__":
    main()
