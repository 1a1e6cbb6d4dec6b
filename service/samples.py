"""Simulated files for the worked jobs of the manual. Each function gives tables by file name."""

from collections.abc import Callable
from datetime import date, datetime

import numpy as np
import polars as pl

from livegraft.intake.errors import Refused
from livegraft.intake.limits import MAX_STREAMS

Tables = dict[str, pl.DataFrame]

_DAY = 24


def sales(days: int = 1_500) -> Tables:
    """A kiosk. Promotions pay on warm days, and borrow sales from the day after."""
    random = np.random.default_rng(0)
    day = np.arange(days + 7)
    temperature = 14 - 10 * np.cos(day * 2 * np.pi / 365.25) + random.normal(0, 4, len(day))
    promotion = random.random(len(day)) < 0.25
    weekly = np.array([0, -5, -5, 5, 25, 70, 45])[day % 7]
    warmth = np.maximum(temperature - 15, 0)
    sold = 120 + weekly + warmth * (3 + 14 * promotion) - 30 * np.roll(promotion, 1)
    table = pl.DataFrame(
        {
            "Date": np.datetime64(date(2021, 1, 4)) + day,
            "Temperature": temperature,
            "Promotion": np.where(promotion, "yes", "no"),
            "Sold": random.poisson(sold),
        }
    )
    return {"sales.csv": table[:days], "sales-next.csv": table[days:].drop("Sold")}


def load(meters: int = 40, history_days: int = 21) -> Tables:
    """Hourly meters of very different sizes. They heat when it is cold, most of all while in use."""
    if meters > MAX_STREAMS:
        raise Refused(f"a model follows at most {MAX_STREAMS:,} streams")
    random = np.random.default_rng(0)
    hours = np.arange((history_days + 2) * _DAY)
    fronts = np.interp(hours, hours[::36], random.normal(8, 5, len(hours[::36])))
    weather = fronts - 4 * np.cos((hours - 3) * 2 * np.pi / _DAY)
    hour, meter = np.repeat(hours, meters), np.tile(np.arange(meters), len(hours))
    peak, size = random.uniform(10, 20, meters)[meter], random.lognormal(1.5, 0.8, meters)[meter]
    in_use = np.exp(-(((hour % _DAY - peak) / 4) ** 2)) * np.where(hour // _DAY % 7 < 5, 1, 0.6)
    heating = 0.08 * np.maximum(14 - weather[hour], 0) * (0.5 + in_use)
    table = pl.DataFrame(
        {
            "meter": np.char.mod("m%04d", meter),
            "time": np.datetime64(datetime(2025, 2, 3), "ms") + hour.astype("timedelta64[h]"),
            "temp": weather[hour],
            "kwh": size * (0.5 + in_use + heating) * random.lognormal(0, 0.06, len(hour)),
        }
    )
    day = _DAY * meters
    key = pl.format("{}/{}", "meter", pl.col("time").dt.strftime("%Y-%m-%dT%H")).alias("_id")
    tomorrow = table[-2 * day : -day].select(key, pl.all())
    return {
        "load-history.csv": table[: -2 * day],
        "load-tomorrow.csv": tomorrow.drop("kwh"),
        "load-readings.csv": tomorrow.select("_id", "kwh"),
        "load-weather.csv": table[-day:].drop("kwh"),
    }


def payments(count: int = 20_000) -> Tables:
    """Fraud is rare, and likeliest for large sums from abroad or from new accounts at night."""
    random = np.random.default_rng(0)
    today = max(count // 10, 1)
    total = count + today
    seconds = random.exponential(86_400 / 2_000, total).cumsum().astype(np.int64)
    amount, age = random.lognormal(3.5, 1.1, total), random.exponential(400, total).astype(np.int64)
    abroad, at_night = random.random(total) < 0.15, seconds // 3_600 % _DAY < 6
    risk = 0.003 + 0.5 * (abroad & (amount > 120)) + 0.4 * (at_night & (age < 30))
    table = pl.DataFrame(
        {
            "_id": np.char.mod("pay-%d", np.arange(total)),
            "time": np.datetime64(datetime(2025, 3, 3), "ms") + seconds.astype("timedelta64[s]"),
            "amount": amount,
            "channel": random.choice(["shop", "web", "app"], total),
            "abroad": abroad,
            "account_days": age,
            "fraud": random.random(total) < risk,
        }
    )
    chargebacks = table[count:].filter("fraud").select("_id", "fraud")
    return {
        "payments-history.csv": table[:count],
        "payments-today.csv": table[count:].drop("fraud"),
        "payments-chargebacks.csv": chargebacks.sample(fraction=1, shuffle=True, seed=0),
    }


SAMPLES: dict[str, Callable[..., Tables]] = {"sales": sales, "load": load, "payments": payments}
