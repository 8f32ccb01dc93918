"""Structs as arguments: their fields in braces, and where C++ puts each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxgen.errors import InputError

_DEEPEST_NESTING = 32


class Value(NamedTuple):
    """`layout` names each scalar in the bytes, with its offset."""

    data: bytes
    alignment: int
    layout: tuple[tuple[int, str], ...]


def scalar(data: bytes, name: str) -> Value:
    return Value(data, len(data), ((0, name),))


def members(word: str) -> Iterator[str]:
    depth, start = 0, 1
    for index, character in enumerate(word):
        depth += (character == "{") - (character == "}")
        if depth > _DEEPEST_NESTING or (depth == 0) != (index == len(word) - 1):
            raise InputError("the braces do not match")
        if depth == 0 or (depth == 1 and character == ","):
            if member := word[start:index].strip():
                yield member
            start = index + 1


def laid_out(fields: Sequence[Value]) -> Value:
    data, widest, layout = bytearray(), 1, []
    for field in fields:
        data += bytes(-len(data) % field.alignment)
        layout += [(len(data) + offset, name) for offset, name in field.layout]
        data += field.data
        widest = max(widest, field.alignment)
    return Value(bytes(data + bytes(-len(data) % widest)) or b"\0", widest, tuple(layout))


def check_fields(given: Value, reads: Sequence[tuple[int, str]]) -> None:
    """A bare number is an `int` or a `float`. Refuses one that the kernel would read as another number.

    `reads` are offsets and types. A kernel may copy any field as an integer, or two of them as one.
    """
    fields = dict(given.layout)
    for start, kind in reads:
        vector, _, read = kind.rpartition(".")
        size = int(read[1:]) // 8
        for offset in range(start, start + size * int(vector[1:] or 1), size):
            field, data = fields.get(offset), given.data[offset : offset + 4]
            if field in ("s32", "f32") and field != read and any(data):
                is_widened = size == 8 and offset + 4 not in fields and (field == "f32" or data[3] >= 128)
                if read[0] == "f" or is_widened:
                    message = f"the field at byte {offset} is {field}, and the kernel reads {read} there"
                    raise InputError(message, help=f"name its type, as in {read.replace('b', 'u')}:1")


def describe(layout: Sequence[tuple[int, str]]) -> str:
    return ", ".join(f"{name} at {offset}" for offset, name in layout)
