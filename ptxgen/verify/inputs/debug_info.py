"""Reads the layouts of the source's types from the DWARF that `-G` puts into PTX."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ptxgen.binary import Binary, Types
from ptxgen.cuda.compiler import Source
from ptxgen.errors import CompileError, UnavailableError

_SECTION = r"\.section\s+\.debug_{}\s*\{{([^}}]*)\}}"
_DATA = re.compile(r"\.b(8|16|32|64)\s+([^\n/]+)")
_NUMBER = re.compile(r"(?:^|\+)\s*(\d+)\s*$")  # a label counts as 0
# Tags and attributes.
_ARRAY, _PARAMETER, _MEMBER, _UNION, _BASE, _VARIABLE = 1, 5, 13, 23, 28, 52
_POINTERS, _RECORDS, _NAMESPACES = (15, 16, 31, 66), (2, 19, _UNION), (17, 57)
_NAME, _SIZE, _BITS, _LAST, _COUNT, _LOCATION, _TYPE, _LINKAGE = 3, 11, 13, 47, 55, 56, 73, 0x2007
_SPACE, _LOCAL = 51, 6  # a scalar is in local memory if its address is taken
_WORDS = re.compile(r"u?(?:int|long|longlong)[24]\w*")  # the vectors in which kernels copy any data
# By form: the bytes of a number, and the bytes that give the length of a block. 0 is a LEB128.
_NUMBERS = {1: 8, 5: 2, 6: 4, 7: 8, 11: 1, 12: 1, 13: 0, 14: 4, 15: 0, 16: 8, 17: 1, 18: 2, 19: 4, 20: 8}
_BLOCKS = {3: 2, 4: 4, 9: 0, 10: 1}
_STRING, _HEADER = 8, 11
_LARGEST = 1 << 16


class _Entry(NamedTuple):
    tag: int
    values: dict[int, int]
    texts: dict[int, str]
    children: list["_Entry"]


def source_types(build: Callable[[Source], Binary], source: Source) -> Callable[[], Types | None]:
    """For `Binary.types`. The source is built with debug information only when they are asked for."""

    @cache
    def types() -> Types | None:
        try:
            return _Reader(build(replace(source, options=(*source.options, "-G"))).ptx).types()
        except (CompileError, UnavailableError, LookupError):
            return None

    return types


class _Reader:
    """Types are named by the offsets of their entries. Raises `LookupError` if the PTX has none."""

    def __init__(self, ptx: str) -> None:
        self.entries = dict(_entries(_section(ptx, "info"), _section(ptx, "abbrev")))
        self.layout = cache(self._layout)

    def types(self) -> Types:
        entries = self.entries
        filled = (
            at for at, entry in entries.items() if any(child.tag == _MEMBER for child in entry.children)
        )
        paddings = [padding for padding in dict.fromkeys(map(self.layout, filled)) if any(padding)]
        pointees, variables, sizes = {}, dict[str, bytes](), defaultdict[int, bool](bool)
        for owner in entries.values():
            declared = [c for c in owner.children if c.tag in (_VARIABLE, _PARAMETER) and _TYPE in c.values]
            if owner.tag in _NAMESPACES:
                variables |= {one.texts.get(_NAME, ""): self._element(one.values[_TYPE]) for one in declared}
            else:
                for at, space in ((one.values[_TYPE], one.values.get(_SPACE)) for one in declared):
                    if space == _LOCAL or self._plain(at).tag in (_ARRAY, *_RECORDS):
                        sizes[len(self.layout(at))] |= self._has_array(at)
            parameters = (one.values[_TYPE] for one in declared if one.tag == _PARAMETER)
            if _LINKAGE in owner.texts:
                pointees[owner.texts[_LINKAGE]] = [dict(self._pointers(at, 0)) for at in parameters]
        return Types(paddings, pointees, variables, sizes)

    def _plain(self, offset: int) -> _Entry:
        """Without typedefs and qualifiers."""
        entry = self.entries[offset]
        is_alias = entry.tag not in (_ARRAY, *_POINTERS, *_RECORDS) and _TYPE in entry.values
        return self._plain(entry.values[_TYPE]) if is_alias else entry

    def _layout(self, offset: int) -> bytes:
        tag, values, _, children = self._plain(offset)
        if tag in _POINTERS:
            return bytes(8)
        if tag == _ARRAY:
            element = self.layout(values[_TYPE])
            for bounds in (child.values for child in children):
                element *= min(bounds.get(_COUNT, bounds.get(_LAST, -1) + 1), _LARGEST // (len(element) or 1))
            return element
        size = min(values.get(_SIZE, 0), _LARGEST)
        if tag not in _RECORDS:
            return bytes(size)
        # A byte of a union is padding if it is for any member. So are the bytes around a bit field.
        merge = max if tag == _UNION else min
        members = [
            (b"\1" * at + self.layout(member)).ljust(size, b"\1") for at, member in self._members(offset)
        ]
        return bytes(map(merge, zip(*members, strict=False)))[:size] if members else b"\1" * size

    def _members(self, offset: int) -> Iterator[tuple[int, int]]:
        """The place and the type of each, and of each base class."""
        record = self._plain(offset)
        for tag, member, *_ in record.children:
            if (
                tag in (_MEMBER, _BASE)
                and (_LOCATION in member or record.tag == _UNION)
                and _BITS not in member
            ):
                yield member.get(_LOCATION, 0), member[_TYPE]

    def _has_array(self, offset: int) -> bool:
        return self._plain(offset).tag == _ARRAY or any(
            self._has_array(at) for _, at in self._members(offset)
        )

    def _element(self, offset: int) -> bytes:
        """The layout of a struct, or of an array's structs. Empty for types that often carry other data."""
        entry = self._plain(offset)
        if entry.tag == _ARRAY:
            return self._element(entry.values[_TYPE])
        is_struct = entry.tag in _RECORDS and not _WORDS.fullmatch(entry.texts.get(_NAME, ""))
        return self.layout(offset) if is_struct and not all(self.layout(offset)) else b""

    def _pointers(self, offset: int, start: int) -> Iterator[tuple[int, bytes]]:
        """Where a value of this type has pointers, and the `_element` of each."""
        entry = self._plain(offset)
        if entry.tag in _POINTERS:
            yield start, self._element(entry.values[_TYPE]) if _TYPE in entry.values else b""
        elif entry.tag == _ARRAY and self._plain(element := entry.values[_TYPE]).tag in _POINTERS:
            for at in range(0, len(self.layout(offset)), 8):
                yield from self._pointers(element, start + at)
        for at, member in self._members(offset):
            yield from self._pointers(member, start + at)


def _section(ptx: str, name: str) -> io.BytesIO:
    text, data = re.findall(_SECTION.format(name), ptx)[0], bytearray()
    for bits, words in _DATA.findall(text):
        for found in map(_NUMBER.search, words.split(",")):
            data += int(found[1] if found else 0).to_bytes(int(bits) // 8, "little")
    return io.BytesIO(data)


def _number(data: io.BytesIO, size: int = 0) -> int:
    if size:
        return int.from_bytes(data.read(size), "little")
    byte = _number(data, 1)
    return byte if byte < 128 else byte - 128 + 128 * _number(data)


def _value(data: io.BytesIO, form: int) -> int:
    """Of a block, the operand of its first operation, which is how a member's offset is given."""
    if form in _BLOCKS:
        return _number(io.BytesIO(data.read(_number(data, _BLOCKS[form]))[1:]))
    return _number(data, _NUMBERS[form])


def _entries(info: io.BytesIO, abbreviations: io.BytesIO) -> Iterator[tuple[int, _Entry]]:
    shapes = {}
    while code := _number(abbreviations):
        tag, has_children = _number(abbreviations), _number(abbreviations)
        pairs = iter(lambda: (_number(abbreviations), _number(abbreviations)), (0, 0))
        shapes[code] = tag, has_children, list(pairs)
    parents, offset = [_Entry(0, {}, {}, [])], info.seek(_HEADER)
    while (code := _number(info)) or len(parents) > 1:
        if code:
            tag, has_children, attributes = shapes[code]
            entry = _Entry(tag, {}, {}, [])
            for name, form in attributes:
                if form == _STRING:
                    entry.texts[name] = bytes(iter(lambda: _number(info, 1), 0)).decode(errors="replace")
                else:
                    entry.values[name] = _value(info, form)
            parents[-1].children.append(entry)
            parents += [entry] * has_children
            yield offset, entry
        else:
            parents.pop()
        offset = info.tell()
