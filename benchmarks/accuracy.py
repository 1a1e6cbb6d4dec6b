"""Backtests each stream of a folder with the `livegraft` command, and sets its loss beside the peers'.

    python -m benchmarks.accuracy DATA_FOLDER --seeds 0 1 2 --peers lightgbm-refit:lags

The loss is computed here, from the predictions file. `vs_best` divides it by the lowest loss of any peer on
that stream, and `vs_plain` by the lowest on plain columns. The peers' losses are those in the folder's
peers.jsonl, but for the peers that are run again. Our CPU time is the whole command's, start-up included;
a peer's is that of learning and predicting alone. Needs the `peers` extra.
"""

import argparse

import pandas as pd

from benchmarks.peers import FEATURES, PEERS, run_peer
from benchmarks.streams import (
    add_suite_arguments,
    geometric_mean,
    livegraft,
    recorded_peers,
    run_command,
    suite,
)


def peer_runs(text):
    name, _, features = text.partition(":")
    if name not in ("all", *PEERS) or features not in ("", *FEATURES):
        raise argparse.ArgumentTypeError(f"expected all or one of {', '.join(PEERS)}, then :plain or :lags")
    return [(peer, each) for peer in PEERS if name in ("all", peer) for each in FEATURES if features in ("", each)]


def measure_peers(stream, runs):
    for peer, features in runs:
        answers, seconds = run_peer(peer, stream, features)
        if answers is not None:
            measured = {"loss": stream.loss(answers), "cpu_s": seconds}
            yield {"stream": stream.name, "peer": peer, "features": features, **measured}


def measure(stream, peers, seed, options):
    answers, summary, seconds = run_command(stream, "--seed", seed, *options)
    loss, theirs = stream.loss(answers), peers[peers.stream == stream.name]
    return {
        "stream": stream.name,
        "seed": seed,
        "loss": loss,
        "vs_best": loss / theirs.loss.min(),
        "vs_plain": loss / theirs[theirs.features == "plain"].loss.min(),
        "swaps": summary["swaps"],
        "cpu_s": seconds,
        "headline": stream.is_headline,
    }


def report(ours, rerun):
    by_stream = ours.drop(columns="seed").groupby("stream", sort=False).mean().astype({"headline": bool})
    print(by_stream.to_string(float_format="{:.4g}".format))
    if ours.headline.any():
        by_seed = ours[ours.headline].groupby("seed")[["vs_best", "vs_plain"]].agg(geometric_mean)
        worst = by_stream[by_stream.headline].vs_best
        print(f"\nheadline vs_best {by_seed.vs_best.mean():.3f}, vs_plain {by_seed.vs_plain.mean():.3f}")
        print(f"by seed {by_seed.vs_best.round(3).to_dict()}; worst {worst.idxmax()} {worst.max():.3f}")
    print(f"livegraft: {by_stream.cpu_s.sum():.1f} CPU-seconds")
    if len(rerun):
        print("", rerun.to_string(index=False, float_format="{:.4g}".format), sep="\n")
        for (peer, features), runs in rerun.groupby(["peer", "features"]):
            share = by_stream.cpu_s[runs.stream].sum() / runs.cpu_s.sum()
            print(f"{peer}, {features}: {runs.cpu_s.sum():.1f} CPU-seconds; livegraft took {share:.2f} of that")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    parser.add_argument("--no-evolve", action="store_true", help="keep the search off")
    parser.add_argument(
        "--peers",
        nargs="+",
        type=peer_runs,
        default=[],
        metavar="PEER[:FEATURES]",
        help="run these too, or all",
    )
    arguments = parser.parse_args()
    options = ["--effort", arguments.effort, *["--no-evolve"] * arguments.no_evolve]
    runs = [run for each in arguments.peers for run in each]
    recorded = recorded_peers(arguments.folder) if (arguments.folder / "peers.jsonl").exists() else None
    if recorded is None and not runs:
        parser.error("the folder has no peers.jsonl: name the peers to run with --peers")

    livegraft("compile")
    ours, rerun = [], []
    for stream in suite(arguments.folder, arguments.streams):
        rerun += measure_peers(stream, runs)
        peers = pd.concat([recorded, pd.DataFrame(rerun)])
        peers = peers.drop_duplicates(["stream", "peer", "features"], keep="last")
        ours += [measure(stream, peers, seed, options) for seed in arguments.seeds]
    report(pd.DataFrame(ours), pd.DataFrame(rerun))


if __name__ == "__main__":
    main()
