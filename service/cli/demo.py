"""A server, and a simulated stream whose rule changes, to show a model adapting while it serves."""

import math
import random
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path

from pydantic import SecretStr

from livegraft import Client, LivegraftError, Model
from livegraft.intake.errors import Refused
from livegraft.service import plain_words
from livegraft.service.cli.terminal import COMPILING, note, progress, say, say_all
from livegraft.service.options import ServeOptions
from livegraft.service.serve import serve

ROWS_PER_RULE = 6_000
ROWS_PER_SECOND = 500
# Once both rules have been shown: slow enough to follow on the dashboard.
LATER_ROWS_PER_SECOND = 50
_BATCHES_PER_SECOND = 5
_REPORT_EVERY_ROWS = 1_000
_EVOLVER_START_SECONDS = 120
_ECHO_HOURS = 9
_RULES = (
    "Demand follows the hour of the day, the sun times the temperature, and the price 3 hours ago.",
    f"Demand follows the hour of the day, the wind times the price, and the sun {_ECHO_HOURS} hours ago.",
)


def simulate(seed: int = 0) -> Iterator[dict[str, float | str]]:
    """Hourly rows without end. The two rules take turns, and the model is told of neither."""
    noise = random.Random(seed).gauss
    inputs = dict.fromkeys(("temperature", "sun", "wind", "price"), 0.0)
    past = deque([inputs] * _ECHO_HOURS, maxlen=_ECHO_HOURS)
    for hour in count():
        inputs = {name: round(0.7 * value + noise(0, 0.7), 3) for name, value in inputs.items()}
        if hour // ROWS_PER_RULE % 2 == 0:
            effect = 12 * inputs["sun"] * inputs["temperature"] - 8 * past[-3]["price"]
        else:
            effect = 12 * inputs["wind"] * inputs["price"] + 8 * past[-_ECHO_HOURS]["sun"]
        past.append(inputs)
        demand = 100 - 25 * math.cos(hour * math.tau / 24) + effect + noise(0, 2)
        when = datetime(2025, 1, 1) + timedelta(hours=hour)
        yield {"time": f"{when:%Y-%m-%d %H:%M}", **inputs, "demand": round(demand, 2)}


def run_demo(port: int, seconds: float | None) -> None:
    """Until Ctrl-C, or for so many seconds. Nothing is left on disk."""
    stopping = threading.Event()
    failures: list[Exception] = []

    def show(url: str) -> None:
        try:
            say(f"Dashboard: {url}/  (Ctrl-C stops the demo)")
            with Client(url, retries=0) as client:
                _feed(client.create("demo", target="demand", time="time"), seconds or math.inf)
        except (LivegraftError, OSError) as error:
            # Ctrl-C takes the server from under the feed. That is no failure.
            if stopping.wait(2):
                return
            failures.append(error)
        signal.raise_signal(signal.SIGTERM)

    if sys.stderr.isatty():
        note(f"{COMPILING}.")
    with tempfile.TemporaryDirectory(prefix="livegraft-demo-") as folder:
        # Every option is stated, so that variables meant for a real server have no effect.
        none = SecretStr("")
        options = ServeOptions(
            host="127.0.0.1",
            port=port,
            data=Path(folder),
            evolvers=1,
            scheduler=None,
            token=none,
            read_token=none,
        )
        serve(options, on_ready=lambda url: threading.Thread(target=show, args=[url], daemon=True).start())
        stopping.set()
    if failures:
        raise Refused(f"the demo stopped: {failures[0]}")


def _feed(model: Model, seconds: float) -> None:
    rows, started = simulate(), time.monotonic()
    sent = last_event = 0
    while (now := time.monotonic()) - started < seconds:
        if sent % ROWS_PER_RULE == 0:
            rule = _RULES[sent // ROWS_PER_RULE % 2]
            say_all(["", f"{'The rule changes!' if sent else 'The hidden rule:'} {rule}", ""])
        rate = ROWS_PER_SECOND if sent < 2 * ROWS_PER_RULE else LATER_ROWS_PER_SECOND
        sent += model.learn(islice(rows, rate // _BATCHES_PER_SECOND))["learned"]
        if sent == _REPORT_EVERY_ROWS:
            _await_evolver(model)
        stamp = f"{now - started:3.0f} s  row {sent:>6,}  "
        for event in model.past_events(after=last_event):
            last_event = event["id"]
            if event.get("cause") == "rescaled":
                continue
            first, *details = plain_words.event(event)
            say_all([stamp + first, *(" " * len(stamp) + line.lstrip() for line in details)])
        if sent % _REPORT_EVERY_ROWS == 0:
            metrics = model.status()["metrics"]
            say(f"{stamp}error {plain_words.against(metrics['loss'], metrics['baseline_loss'])}")
        time.sleep(max(0, now + 1 / _BATCHES_PER_SECOND - time.monotonic()))


def _await_evolver(model: Model) -> None:
    """Its process may still be starting, and must not miss the first rule."""
    deadline = time.monotonic() + _EVOLVER_START_SECONDS
    with progress("Starting the evolver"):
        while not model.status()["evolver"]["rounds"] and time.monotonic() < deadline:
            time.sleep(1 / _BATCHES_PER_SECOND)
