"""The `livegraft` command.

Each command imports what it needs when it runs: numba, Polars and FastAPI take longer to load than most
commands take to finish.
"""


def main() -> None:
    from livegraft.service.cli.app import run

    run()
