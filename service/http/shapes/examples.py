"""An example of each body, by the name of its shape. The requests can be sent as they are."""

from typing import Any

_TIME = "2025-03-01T08:00:00.000Z"
_SETTINGS = {"target": "cnt", "time": ["datetime"]}
_MODEL = _SETTINGS | {
    "name": "bike",
    "task": "regression",
    "version": 7,
    "rows_learned": 17379,
    "rows_kept": 17379,
    "last_batch": 3,
    "relearning": None,
    "pending": 0,
    "streams": 1,
    "frozen": False,
    "classes": None,
    "step_seconds": 3600,
    "metrics": {"metric": "rmse", "loss": 38.2, "baseline_loss": 121.5, "coverage": 0.9, "rows": 1000},
    "evolver": {"state": "idle", "rounds": 42, "candidates": 61000},
}
_PREDICTION = {"value": 12.3, "lower": 9.1, "upper": 15.0}
_MOVED = {"id": "3fa2c1d9", "asks": "temp times the label 24 steps ago", "spec": 'x["temp"] y[24] mul'}
_SUBNET = _MOVED | {
    "formula": None,
    "lineage": [{"how": "crossover", "parents": ["y[24]", "5.2*(temp - 0.5)"], "intron": None}],
    "origin": "evolved",
    "since": 7,
    "share": 0.12,
    "support": 8000,
    "built_from": [],
    "reads": ["temp"],
    "modules": 3,
    "recurrent": False,
}
_SWAP = {
    "version": 7,
    "time": _TIME,
    "row": 17379,
    "cause": "evolved",
    "added": [_MOVED],
    "removed": [],
    "loss_before": 41.0,
    "loss_after": 38.2,
}
_GENOME = {
    "fitness": 14.2,
    "spec": "y[24]",
    "rates": {"jump": 0.05},
    "starts": [0],
    "paths": [[0]],
    "introns": [1],
    "cells": [
        {"address": 0, "payload": "y[24]", "jump": None, "fork": None},
        {"address": 1, "payload": "ema[0.1]", "jump": 0, "fork": None},
    ],
}
_STRETCH = {"row": 17379, "time": "2012-12-31T23:00:00", "loss": 38.2, "baseline_loss": 121.5}
_JUDGED = _PREDICTION | {"row": 17379, "stream": None, "time": "2012-12-31T23:00:00", "label": 14, "p": 0.3}
_REPORT = {
    "version": 7,
    "target": "cnt",
    "task": "regression",
    "stream": None,
    "rows": {
        "count": 1000,
        "from": "2012-11-20T08:00:00",
        "to": "2012-12-31T23:00:00",
        "origin": "The live network served them, each before its label came.",
    },
    "baseline": "The baseline repeats the stream's last known label.",
    "definitions": {"mae": "MAE is the mean size of the errors, in the target's units."},
    "overall": _MODEL["metrics"],
    "by_time": [_STRETCH | {"rows": 16}],
    "by_class": [],
    "confusion": [],
    "streams": 0,
    "streams_found": 0,
    "by_stream": [],
    "horizon": 24,
    "forecast": None,
    "importance": [{"column": "temp", "importance": 0.4, "effect": 52.0, "direction": "up", "towards": None}],
    "inputs": [{"column": "temp", "kind": "number", "latest": 0.26}],
    "latest": [_JUDGED],
    "oddest": [_JUDGED],
}
_TEMP = {"name": "temp", "datatype": "FP64", "shape": [1]}
_VALUE = {"name": "value", "datatype": "FP64", "shape": [1]}

EXAMPLES: dict[str, dict[str, Any]] = {
    "Settings": _SETTINGS,
    "Change": {"frozen": True},
    "Forget": {"batches": [3]},
    "Forgotten": {"forgotten": 297, "version": 9},
    "Batches": {
        "batches": [
            {"batch": 3, "arrival": _TIME, "rows": 297, "from": "2013-01-01T00:00:00", "to": "2013-01-13T08:00:00"}
        ]
    },
    "Rows": {"rows": [{"datetime": "2013-01-01 00:00", "temp": 0.24, "cnt": 16}]},
    "Forecast": {"steps": 24, "fill": "last"},
    "Swap": {"add": [_MOVED["spec"]]},
    "Rollback": {"version": 1},
    "Inference": {"inputs": [_TEMP | {"data": [0.24]}]},
    "Error": {"error": "row 3, column 'temp': expected a number, got 'warm'"},
    "Model": _MODEL,
    "Models": {"models": [_MODEL]},
    "Learned": {"batch": 3, "learned": 98, "duplicates": 2, "version": 7},
    "Predictions": {"version": 7, "predictions": [_PREDICTION]},
    "Forecasts": {
        "version": 7,
        "predictions": [_PREDICTION | {"stream": None, "time": "2013-01-01T01:00:00", "horizon": 1}],
    },
    "Network": {
        "version": 7,
        "spec_format": 2,
        "features": 31,
        "scales": {"temp": {"centre": 0.5, "spread": 0.19}},
        "subnets": [_SUBNET],
    },
    "Versions": {"versions": [_SWAP | {"subnets": [_MOVED["id"]]}]},
    "Population": {"generation": 210, "genomes": [_GENOME]},
    "Recent": {
        "rows": [_PREDICTION | {"row": 17379, "stream": None, "time": "2012-12-31T23:00:00", "label": 14}],
        "losses": [_STRETCH],
    },
    "Report": _REPORT,
    "Preview": {
        "rows": 1,
        "columns": ["datetime", "temp", "cnt"],
        "head": [["2013-01-01 01:00", "0.22", "40"]],
        "settings": _SETTINGS,
        "inferred": ["1 row", "Numbers: 'temp'"],
    },
    "Streams": {
        "streams": [{"stream": "north", "rows": 720, "last_time": "2012-12-31T23:00:00", "last_label": 14}],
        "next": None,
    },
    "Events": {"events": [{"id": 41, "type": "swap", "model": "bike"} | _SWAP]},
    "Live": {"live": True},
    "Ready": {"ready": True, "writable": True},
    "Rights": {"write": True},
    "ServerMetadata": {"name": "livegraft", "version": "0.2.0", "extensions": ["sequence"]},
    "ModelMetadata": {
        "name": "bike",
        "platform": "livegraft",
        "inputs": [_TEMP | {"shape": [-1]}],
        "outputs": [_VALUE | {"shape": [-1]}],
    },
    "ModelReady": {"name": "bike", "ready": True},
    "Inferred": {"model_name": "bike", "model_version": "7", "outputs": [_VALUE | {"data": [12.3]}]},
}

# Further requests, by the last part of their route.
MORE_REQUESTS: dict[str, dict[str, Any]] = {
    "predict": {
        "A row whose label comes later": {"rows": [{"_id": "h1", "datetime": "2013-01-01 01:00", "temp": 0.2}]}
    },
    "learn": {"A late label, for a row predicted with this _id": {"rows": [{"_id": "h1", "cnt": 9}]}},
    "swap": {"A spec: the last label, smoothed, times an input": {"add": ['y[1] ema[0.1] x["temp"] mul']}},
}
