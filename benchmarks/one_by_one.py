"""CPU time of `predict_one` and `learn_one` for each row, beside River's adaptive random forest with its defaults.

    python -m benchmarks.one_by_one DATA_FOLDER --streams bike_hour phishing

Both get the number columns of the first 5,000 rows. livegraft runs without its search, and with it.
"""

import argparse
from time import process_time

from river import forest

from benchmarks.streams import add_suite_arguments, suite
from livegraft.river import LivegraftClassifier, LivegraftRegressor

ROWS, WARMING_ROWS = 5000, 300


def microseconds(model, rows):
    began = process_time()
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
    return 1e6 * (process_time() - began) / len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    arguments = parser.parse_args()
    print(f"{'µs a row':16}{'forest':>10}{'ours':>10}{'searching':>10}")
    for stream in suite(arguments.folder, arguments.streams):
        inputs = stream.rows[:ROWS].drop(columns=stream.target).select_dtypes("number").fillna(0)
        rows = list(zip(inputs.to_dict("records"), stream.rows[stream.target].tolist(), strict=False))
        is_number = stream.task == "regression"
        ours, peer = (
            (LivegraftRegressor, forest.ARFRegressor) if is_number else (LivegraftClassifier, forest.ARFClassifier)
        )
        if rows:
            # Loads the kernels.
            microseconds(ours(), rows[:WARMING_ROWS])
            microseconds(ours(search=False), rows)
            models = peer(seed=0), ours(search=False), ours(effort=arguments.effort)
            print(f"{stream.name:16}", *(f"{microseconds(model, rows):9.0f}" for model in models), flush=True)


if __name__ == "__main__":
    main()
