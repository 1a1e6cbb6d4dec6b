"""Room that the store keeps on the disk, as SQLite has to write in order to delete."""

import os
from pathlib import Path

# The write-ahead log is moved into the database at 4 MiB, and at worst both have to grow by that much.
RESERVE_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 20


class Reserve:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "reserve"

    def fill(self) -> None:
        """Raises OSError if there is no room for all of it. It keeps what it got."""
        # A file system that compresses would store zeros in no room at all.
        block = os.urandom(_BLOCK_BYTES)
        with self.path.open("ab", buffering=0) as file:
            while missing := max(RESERVE_BYTES - file.tell(), 0):
                file.write(block[:missing])

    def release(self) -> None:
        self.path.unlink(missing_ok=True)
