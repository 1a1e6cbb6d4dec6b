"""Rows for the page to show, and what it has drawn."""

import random
from datetime import date, timedelta

MARKUP = "<img src=x onerror=alert(1)><a href='/x'>a</a></script>"
PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 800}


def days(count, start=0):
    """`y` is three times `x`, and some noise."""
    draw = random.Random(start).random
    dates = (date(2024, 1, 1) + timedelta(day) for day in range(start, start + count))
    return [{"day": str(day), "x": (x := draw()), "y": 3 * x + draw()} for day in dates]


def fleet(streams, count):
    """Long names that differ at their ends. A stream's noise grows with its number."""
    draw = random.Random(0).gauss
    return [
        {"day": row["day"], "shop": shop(at), "y": 100 + draw(0, 1 + at / 10)}
        for row in days(count)
        for at in range(streams)
    ]


def shop(number):
    return f"Northern district, refrigerated warehouse {number:03}"


def chart(page, name):
    """Its traces by their names, and its axes, as Plotly has laid them out."""
    page.locator(f"#{name} .scatterlayer .trace").first.wait_for(state="attached")
    return page.locator(f"#{name}").evaluate(
        """({data, _fullLayout: {xaxis, yaxis}}) =>
        ({...Object.fromEntries(data.map((trace) => [trace.name, trace])), axis: xaxis.type, top: yaxis.range[1]})"""
    )
