"""The two kinds of entry in a model's log, each a row of float64. NaN is unknown.

A step holds what was known when its row was predicted, so a replay cannot see ahead.
"""

from livegraft.builder.compiled import constants


@constants
class Step:
    POSITION = 0  # how many steps came before, in all streams
    STREAM_INDEX = 1  # the row that holds its stream's state
    STREAM = 2  # the code of the stream's name: a stream index is reused after an eviction
    AGE = 3  # how many steps of its stream came before
    TIME = 4
    GAP = 5  # time since the stream's previous step
    SLOT = 6  # its place on the stream's time grid
    STRIDE = 7  # slots since the stream's previous step
    LAST = 8  # the stream's newest known label
    LEVEL = 9  # the running mean of the stream's labels
    SPREAD = 10  # their running mean distance from it
    SERVED = 11  # the prediction, which stands in for the label until that arrives
    VALUES = 12  # the input columns start here


@constants
class Label:
    POSITION = 0  # of its step
    ARRIVAL = 1  # how many steps had been taken when it came
    VALUE = 2  # a number, or the index of a class
    STREAM_INDEX = 3  # NOBODY if the stream has been evicted since
    SLOT = 4
    LEVEL = 5
    SPREAD = 6
    LOSS = 7  # of the served prediction: squared error or log loss
    BASELINE_LOSS = 8
    MARGIN = 9  # how far the served interval reached to each side; NaN for classes
    IS_HIT = 10  # whether it was inside that interval, or was the likeliest class
    WIDTH = 11


# The stream index that no stream owns. It stays blank, and answers for streams that have no rows yet.
NOBODY = 0

# The least probability that a loss counts. Served and replayed losses are compared, so both use it.
FLOOR = 1e-3
