"""How large a Parquet file is once unpacked, from its page headers alone. Polars has no way to ask.

The footer and the headers are Thrift structs in the compact protocol, numbered as in parquet.thrift.
"""

from typing import Any

from livegraft.intake.table import check_unpacked

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FILE_ROW_GROUPS, _GROUP_CHUNKS, _GROUP_ROWS, _CHUNK_METADATA = 4, 1, 3, 3
_CHUNK_BYTES, _CHUNK_DATA_START, _CHUNK_DICTIONARY_START = 7, 9, 11
_PAGE_UNPACKED, _PAGE_PACKED, _PAGE_DATA_HEADERS, _PAGE_VALUES = 2, 3, (5, 7, 8), 1
# For each kind of data page's header.
_ENCODING_FIELDS, _DELTA_BYTE_ARRAY = {5: 2, 8: 4}, 7
_MOST_FIELDS = 2_000_000
_DEEPEST = 16
_LEAST_BYTES_A_VALUE = 4


def rows_of_parquet(data: bytes) -> int:
    """Raises TooLarge, or ValueError for bytes that are not Parquet."""
    if data[:4] != b"PAR1" or data[-4:] != b"PAR1":
        raise ValueError("it does not start and end with PAR1")
    reader = _Thrift(data)
    unpacked = values = prefixed = 0
    try:
        groups = reader.struct_at(len(data) - 8 - int.from_bytes(data[-8:-4], "little"))[_FILE_ROW_GROUPS]
        for chunk in (each[_CHUNK_METADATA] for group in groups for each in group[_GROUP_CHUNKS]):
            start = chunk.get(_CHUNK_DICTIONARY_START) or chunk[_CHUNK_DATA_START]
            end = start + chunk[_CHUNK_BYTES]
            while start < end:
                page = reader.struct_at(start)
                start = reader.place + abs(page[_PAGE_PACKED])
                unpacked += abs(page[_PAGE_UNPACKED])
                values += sum(abs(page[kind][_PAGE_VALUES]) for kind in _PAGE_DATA_HEADERS if kind in page)
                check_unpacked(max(unpacked, values * _LEAST_BYTES_A_VALUE))
                prefixed += _prefixed_values(page) * abs(page[_PAGE_UNPACKED])
                check_unpacked(prefixed, "its DELTA_BYTE_ARRAY text could unpack", "save it with another encoding")
        return sum(abs(group[_GROUP_ROWS]) for group in groups)
    except (LookupError, TypeError, AttributeError):
        raise ValueError("its metadata is damaged") from None


def _prefixed_values(page: Any) -> int:
    """Each of these may repeat the one before it, and so be as long as the page."""
    headers = ((page.get(kind, {}), field) for kind, field in _ENCODING_FIELDS.items())
    return sum(abs(header[_PAGE_VALUES]) for header, field in headers if header.get(field) == _DELTA_BYTE_ARRAY)


class _Thrift:
    def __init__(self, data: bytes) -> None:
        self._data, self.place, self._fields = data, 0, 0

    def struct_at(self, place: int) -> Any:
        self.place = place
        return self._value(_STRUCT, 0)

    def _value(self, kind: int, depth: int) -> Any:
        self._fields += 1
        if self._fields > _MOST_FIELDS or depth > _DEEPEST:
            raise ValueError("it has too many row groups or pages")
        if kind in (_I16, _I32, _I64):
            zigzag = self._varint()
            return zigzag >> 1 ^ -(zigzag & 1)
        if kind == _STRUCT:
            fields, number = {}, 0
            while head := self._byte():
                number = number + (head >> 4) if head >> 4 else self._value(_I16, depth)
                fields[number] = None if head & 15 in (_TRUE, _FALSE) else self._value(head & 15, depth + 1)
            return fields
        if kind in (_LIST, _SET):
            head = self._byte()
            return [self._value(head & 15, depth + 1) for _ in range(head >> 4 if head < 240 else self._varint())]
        skipped = self._varint() if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
        self.place += skipped
        return None

    def _byte(self) -> int:
        self.place += 1
        return self._data[self.place - 1]

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            number |= (byte & 127) << shift
            if byte < 128:
                break
        return number
