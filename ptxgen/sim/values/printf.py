"""The formatting of device-side `printf`."""

import re
import struct
from collections.abc import Callable

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d{0,4})(?:\.(?P<precision>\*|\d{0,4}))?"
    r"(?P<length>hh|h|ll|l|z|j|t)?(?P<kind>[diouxXeEfFgGaAcsp%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32}
_WIDEST_FIELD = 9999
_String = Callable[[int, int], str]


class _Arguments:
    """The buffer that the compiler packs for `vprintf`, in which each value is aligned to its size."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read = read
        self._offset = 0

    def take(self, size: int) -> bytes:
        start = self._offset + -self._offset % size
        self._offset = start + size
        return self._read(start, size)

    def integer(self, bits: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(max(bits // 8, 4))[: bits // 8], "little", signed=signed)

    def count(self, written: str) -> int:
        """A width or precision, which is an argument if it is written as a star."""
        return self.integer(32, signed=True) if written == "*" else int(written or 0)


def format_printf(template: str, read: Callable[[int, int], bytes], string_at: _String) -> str:
    """`read(offset, size)` reads the arguments, and `string_at(address, precision)` what a `%s` points to."""
    arguments = _Arguments(read)

    def replace(match: re.Match[str]) -> str:
        if match["kind"] == "%":
            return "%"
        field = arguments.count(match["width"])
        precision = -1 if match["precision"] is None else arguments.count(match["precision"])
        layout = "%" + match["flags"] + "-" * (field < 0) + str(min(abs(field), _WIDEST_FIELD) or "")
        if precision >= 0:
            layout += f".{min(precision, _WIDEST_FIELD)}"
        kind, value = _value(match, arguments, lambda address: string_at(address, precision))
        return ((layout + kind) % value).replace("0o", "0", kind == "o")

    return _CONVERSION.sub(replace, template)


def _value(
    match: re.Match[str], arguments: _Arguments, string_at: Callable[[int], str]
) -> tuple[str, object]:
    """The next argument, and the conversion under which Python prints it as C does."""
    kind = match["kind"]
    if kind in "diouxX":
        return kind, arguments.integer(_INTEGER_BITS.get(match["length"], 64), signed=kind in "di")
    if kind == "c":
        return kind, arguments.integer(8)
    if kind in "sp":
        if not (address := arguments.integer(64)):
            return "s", "(null)" if kind == "s" else "(nil)"
        return "s", string_at(address) if kind == "s" else hex(address)
    number: float = struct.unpack("<d", arguments.take(8))[0]
    if kind in "aA":
        digits = re.sub(r"\.?0*p", "p", number.hex()) if number else number.hex().replace(".0", "")
        return "s", digits if kind == "a" else digits.upper()
    return kind, number
