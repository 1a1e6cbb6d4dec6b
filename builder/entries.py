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
    HOLIDAY = 12  # the code of the public holiday that it falls on; 0 for none
    VALUES = 13  # the input columns start here


@constants
class Label:
    POSITION = 0  # of its step
    ARRIVAL = 1  # how many steps had been taken when it came
    VALUE = 2  # a number, or the index of a class
    STREAM_INDEX = 3  # NOBODY if the stream has been evicted since
    SLOT = 4
    LEVEL = 5
    SPREAD = 6
    WEIGHT = 7
    # The rest score the prediction that was served.
    LOSS = 8  # squared error or log loss
    BASELINE_LOSS = 9
    LOWER = 10  # of its interval of the usual coverage; NaN for classes
    UPPER = 11
    IS_HIT = 12  # whether the label was inside that interval, or was the likeliest class
    CHANCE = 13  # of a label at least so far from what was expected
    WIDTH = 14


# The stream index that no stream owns. It stays blank, and answers for streams that have no rows yet.
NOBODY = 0

# The least probability that a loss counts. Served and replayed losses are compared, so both use it.
FLOOR = 1e-3
