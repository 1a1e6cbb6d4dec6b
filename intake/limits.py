"""The stated bounds of the service. docs/limits.md explains each."""

MAX_COLUMNS = 512
MAX_CLASSES = 128
MAX_NAMED_VALUES = 256
MAX_STREAMS = 50_000
MAX_DELAY = 10_000
MAX_LABEL_WINDOW = 1_000_000
MAX_FORECAST_STEPS = 2_000
MAX_FORECAST_ROWS = 1_000_000
MAX_QUANTILES = 99
MAX_QUANTILE_CELLS = 10_000_000  # rows times quantiles in one reply
MAX_EXPLAINED_ROWS = 1_000
MAX_MODELS = 1_000
MAX_MODEL_NAME_LENGTH = 128
MAX_WAITING_REQUESTS = 1_024
MAX_KEPT_VERSIONS = 2_000
MAX_KEPT_EVENTS = 10_000
MAX_KEPT_RECEIPTS = 20_000
MAX_IMPORT_VALUES = 2_000_000
MAX_IMPORT_RECORDS = 100_000_000  # rows and late labels of its history

# HTTP
MAX_HEADER_BYTES = 512 << 10
MAX_COMMAND_BYTES = 8 << 20
MAX_BODY_BYTES = 128 << 20
MAX_IMPORT_BYTES = 2 << 30
MAX_BUFFERED_BYTES = 512 << 20
MAX_KEY_LENGTH = 128
MAX_PAGE_ITEMS = 10_000
MAX_WATCHERS = 256
MAX_PIPELINED_REQUESTS = 1_024
MAX_SILENCE_SECONDS = 65

# Tables
MAX_ROWS = 5_000_000  # in one batch or file
MAX_CELLS = 50_000_000  # rows times columns
MAX_FILE_COLUMNS = 4_096  # in one batch or file, ignored ones too
MAX_JSON_ROW_BYTES = 4 << 20  # one row of JSON or JSON Lines
MAX_UNPACKED_BYTES = 256 << 20  # what a Parquet or xlsx file may unpack to
MAX_READER_BYTES = 3 << 30  # the memory of a process that reads an upload
MAX_NAME_LENGTH = 256  # characters of a column name, stream, id or class
MAX_MISSING_VALUES = 64  # in the `missing` setting
MAX_EFFORT = 100
