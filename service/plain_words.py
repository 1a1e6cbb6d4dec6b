"""Models, subnets and events as lines for a person. It takes the JSON shapes of the HTTP interface."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

Json = Mapping[str, Any]

_SPEC_LENGTH = 90
_ASKS_LENGTH = 300
_NAMED_SOURCES = 8
_METRICS = {"rmse": "RMSE", "log_loss": "log loss"}
_ORIGINS = {
    "base": "there from the start",
    "evolved": "evolved in version {}",
    "manual": "added in version {}",
}


def number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def clock(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"


def headline(model: Json) -> str:
    return (
        f"{model['name']} predicts {model['target']}: version {model['version']}, "
        f"{count(model['rows_learned'], 'row')} learned, evolver {model['evolver']['state']}"
    )


def status(model: Json) -> Iterator[str]:
    yield headline(model)
    if model["streams"] > 1:
        yield f"It follows {count(model['streams'], 'stream')}."
    if model["pending"]:
        yield f"Awaiting a label: {count(model['pending'], 'prediction')}."
    yield from quality(model["metrics"] or {}, "Recent")


def backtest(summary: Json, is_test: bool) -> Iterator[str]:
    swaps = count(summary["swaps"], "swap")
    yield f"Predicted {count(summary['rows'], 'test row' if is_test else 'row')} without seeing their labels."
    when = f"After the first tenth of the {'training ' if is_test else ''}rows:"
    yield from quality(summary, "On the test rows:" if summary["scored"] == "test" else when)
    if forecast := summary.get("forecast"):
        error = against(forecast["mae"], forecast["baseline_mae"])
        yield f"Forecasts up to {count(len(forecast['by_horizon']), 'step')}: mean absolute error {error}."
    yield f"The evolver tried {count(summary['candidates'], 'candidate')} and made {swaps}."
    yield ""
    yield from subnets(summary["subnets"])


def quality(metrics: Json, when: str) -> Iterator[str]:
    if metrics.get("loss") is None:
        yield "No prediction has been scored yet."
        return
    yield f"{when} {_METRICS[metrics['metric']]} {against(metrics['loss'], metrics['baseline_loss'])}."
    if metrics.get("coverage") is not None:
        yield f"The 90% intervals held {metrics['coverage']:.1%} of the labels."
    if metrics.get("accuracy") is not None:
        yield f"The likeliest class was right for {metrics['accuracy']:.1%} of the rows."


def against(loss: float | None, baseline: float | None) -> str:
    if loss is None or not baseline:
        return number(loss)
    change = f"{abs(loss / baseline - 1):.0%} {'below' if loss <= baseline else 'above'}"
    return f"{number(loss)}, {change} the naive baseline's {number(baseline)}"


def subnets(network: Sequence[Json]) -> Iterator[str]:
    if network:
        yield f"{count(len(network), 'subnet')}, by share of the gain:"
    for subnet in sorted(network, key=lambda each: -each["share"]):
        older = [f"subnet {id_}" for id_ in subnet["built_from"]]
        sources = [*(older if len(older) < 3 else [count(len(older), "other subnet")]), *subnet["reads"]]
        facts = [_ORIGINS[subnet["origin"]].format(subnet["since"])]
        facts.append(f"supported by {count(subnet['support'], 'row')}")
        if sources:
            facts.append(f"built from {_some(sources)}")
        yield f"{subnet['share']:>5.0%}  {_short(_law(subnet) or subnet['asks'], _ASKS_LENGTH)}"
        yield f"       {'; '.join(facts)}"
        for step in subnet["lineage"] if _law(subnet) else ():
            parents = " and ".join(f"({_short(parent, _SPEC_LENGTH)})" for parent in step["parents"])
            intron = f", with the intron ({_short(step['intron'], _SPEC_LENGTH)})" if step["intron"] else ""
            yield f"       by {'crossover' if step['how'] == 'crossover' else 'mutation'} of {parents}{intron}"
        yield f"       {subnet['id']} = {_short(subnet['spec'], _SPEC_LENGTH)}"


def _law(subnet: Json) -> str | None:
    """Its formula, if it reads columns in their own units. A small patch is clearer in words."""
    return f"the label = {subnet['formula']}" if "raw[" in subnet["spec"] and subnet["formula"] else None


def event(event: Json) -> Iterator[str]:
    """A first line, then one for each subnet that came or went."""
    losses = event.get("loss_before"), event.get("loss_after")
    change = "" if None in losses else ", loss {} -> {}".format(*map(number, losses))
    if event["type"] == "swap":
        yield f"swap to version {event['version']} ({event['cause']}){change}"
        for sign, key in ("+", "added"), ("-", "removed"):
            for subnet in event[key]:
                yield f"    {sign} {_short(subnet['asks'], _SPEC_LENGTH)}"
    else:
        reason = event.get("error")
        yield f"{event['type'].replace('_', ' ')}{change}{f': {reason}' if reason else ''}"


def learned(name: str, reply: Json) -> str:
    parts = [f"{name} learned {count(reply['learned'], 'row')}"]
    if reply.get("replaced"):
        parts.append(f"replaced {reply['replaced']:,}")
    if reply["duplicates"]:
        parts.append(f"knew {reply['duplicates']:,} already")
    if reply["rejected"]:
        parts.append(f"skipped {len(reply['rejected']):,}")
    return f"{', '.join(parts)} and is at version {reply['version']}."


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}... ({len(text):,} characters)"


def _some(names: Sequence[str]) -> str:
    left_out = len(names) - _NAMED_SOURCES
    return ", ".join(names[:_NAMED_SOURCES]) + (f" and {left_out} more" if left_out > 0 else "")
