"""Which stream index holds each stream's state."""

import numpy as np

from livegraft.builder.compiled import Indexes
from livegraft.builder.entries import NOBODY


class StreamIndex:
    def __init__(self, names: list[str | None]) -> None:
        # By stream index. None is a free stream index, or that of NOBODY.
        self.names = names
        self.of_name = {name: stream_index for stream_index, name in enumerate(names) if name is not None}
        self.free = [stream_index for stream_index in range(len(names) - 1, NOBODY, -1) if names[stream_index] is None]

    def find(self, streams: list[str] | None, count: int) -> Indexes:
        """NOBODY for a stream that has none. Without a stream setting, all rows are of the stream ""."""
        if streams is None:
            stream_indexes = np.empty(count, np.int32)
            stream_indexes.fill(self.of_name.get("", NOBODY))
            return stream_indexes
        index_of = self.of_name.get
        return np.array([index_of(name, NOBODY) for name in streams], np.int32)

    def open(self, name: str) -> int:
        stream_index = self.of_name[name] = self.free.pop()
        self.names[stream_index] = name
        return stream_index

    def close(self, stream_indexes: list[int]) -> None:
        for stream_index in stream_indexes:
            del self.of_name[self.names[stream_index] or ""]
            self.names[stream_index] = None
        if stream_indexes:
            self.free = sorted(self.free + stream_indexes, reverse=True)
