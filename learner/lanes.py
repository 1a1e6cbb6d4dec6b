"""Which lane holds each stream's state."""

import numpy as np

from livegraft.builder.compiled import Indexes
from livegraft.builder.entries import NOBODY


class Lanes:
    def __init__(self, names: list[str | None]) -> None:
        # By lane. None is a free lane, or that of NOBODY.
        self.names = names
        self.of_name = {name: lane for lane, name in enumerate(names) if name is not None}
        self.free = [lane for lane in range(len(names) - 1, NOBODY, -1) if names[lane] is None]

    def find(self, streams: list[str] | None, count: int) -> Indexes:
        """NOBODY for a stream that has none. Without a stream setting, all rows are of the stream ""."""
        if streams is None:
            lanes = np.empty(count, np.int32)
            lanes.fill(self.of_name.get("", NOBODY))
            return lanes
        lane_of = self.of_name.get
        return np.array([lane_of(name, NOBODY) for name in streams], np.int32)

    def open(self, name: str) -> int:
        lane = self.of_name[name] = self.free.pop()
        self.names[lane] = name
        return lane

    def close(self, lanes: list[int]) -> None:
        for lane in lanes:
            del self.of_name[self.names[lane] or ""]
            self.names[lane] = None
        if lanes:
            self.free = sorted(self.free + lanes, reverse=True)
