"""Atomics and reductions."""

from __future__ import annotations

from collections.abc import Iterator

from ptxgen.families.primitives.catalogue.ordering import (
    SPACES,
    Ordering,
    address_operand,
    address_parameter,
    mnemonic,
    orderings,
    scoped,
    words,
)
from ptxgen.families.primitives.model import Access, Case, Function, Section, Way

# For each operation: the instruction's type, and the types of T that it serves.
_BITWISE = {"b32": ("u32", "s32"), "b64": ("u64", "s64")}
_ORDERED = {name: (name,) for name in ("u32", "s32", "u64", "s64")}
_ARITHMETIC: dict[str, dict[str, tuple[str, ...]]] = {
    "add": {"u32": ("u32", "s32"), "u64": ("u64", "s64"), "f32": ("f32",), "f64": ("f64",)},
    "min": {**_ORDERED},
    "max": {**_ORDERED},
    "and": {**_BITWISE},
    "or": {**_BITWISE},
    "xor": {**_BITWISE},
    "inc": {"u32": ("u32",)},
    "dec": {"u32": ("u32",)},
}
# The sizes of the operations that take any T, as its bits.
_SWAPS = {"exch": (4, 8, 16), "cas": (2, 4, 8, 16)}

_CAS_LOOP = "before sm_60, a double is added by a compare-and-swap loop"


def sections() -> Iterator[Section]:
    yield Section(
        "Atomics",
        "Each returns the value that it replaced. exch and cas take any type of a fitting size, and cas "
        "compares bits. inc and dec count within 0..value, and wrap around.",
        tuple(
            (_swap if operation in _SWAPS else _arithmetic)(Access("atom", order, scope, space, operation))
            for space in SPACES
            for order, scope in scoped("relaxed", "acquire", "release", "acq_rel")
            for operation in (*_ARITHMETIC, *_SWAPS)
        ),
    )
    yield Section(
        "Reductions",
        "Atomics that return nothing. A reduction never acquires, even with a fence after it.",
        tuple(
            _arithmetic(Access("red", order, scope, space, operation))
            for space in SPACES
            for order, scope in scoped("relaxed", "release")
            for operation in _ARITHMETIC
        ),
    )


def _arithmetic(access: Access) -> Function:
    returns = access.opcode == "atom"
    return Function(
        access.name,
        tuple(
            Case(tuple(_arithmetic_ways(access, type)), int(type[1:]) // 8, served)
            for type, served in _ARITHMETIC[access.operation].items()
        ),
        (address_parameter(access), "detail::Stored<T> value"),
        result="detail::Stored<T>" if returns else "void",
        template="class T",
        before=("detail::Stored<T> old;",) * returns,
        after=("return old;",) * returns,
        access=access,
    )


def _arithmetic_ways(access: Access, type: str) -> Iterator[Way]:
    operands = f"{'$old, ' * (access.opcode == 'atom')}[{address_operand(access)}], $value"
    for ordering in orderings(access):
        yield ordering.around([f"{mnemonic(access, ordering, type)} {operands};"])
        if type == "f64" and not ordering.qualifiers:
            yield ordering.around([_add_by_swapping(access, ordering)], _CAS_LOOP)


def _add_by_swapping(access: Access, ordering: Ordering) -> str:
    cas = mnemonic(access._replace(opcode="atom", operation="cas"), ordering, "b64")
    return f"""
        .reg .b64 guess, seen, sum; .reg .pred lost;
        mov.b64 seen, 0;
        retry:
        mov.b64 guess, seen;
        add.f64 sum, guess, $value;
        {cas} seen, [{address_operand(access)}], guess, sum;
        setp.ne.b64 lost, seen, guess;
        @lost bra retry;
        {"mov.f64 $old, seen;" * (access.opcode == "atom")}"""


def _swap(access: Access) -> Function:
    names = ("expected", "value") if access.operation == "cas" else ("value",)
    return Function(
        access.name,
        tuple(
            Case(tuple(o.around([_swap_snippet(access, o, size, names)]) for o in orderings(access)), size)
            for size in _SWAPS[access.operation]
        ),
        (address_parameter(access), *(f"detail::Stored<T> {name}" for name in names)),
        result="detail::Stored<T>",
        template="class T",
        before=(
            *(f"const auto {name}_bits = detail::to_bits({name});" for name in names),
            "detail::Bits<T> old;",
        ),
        after=("return detail::bit_cast<detail::Stored<T>>(old);",),
        access=access,
    )


def _swap_snippet(access: Access, ordering: Ordering, size: int, names: tuple[str, ...]) -> str:
    opcode, address = mnemonic(access, ordering, f"b{8 * size}"), address_operand(access)
    if size < 16:
        return f"{opcode} $old, [{address}], {', '.join(f'${name}_bits' for name in names)};"
    registers = ", ".join(names)
    joins = " ".join(f"mov.b128 {name}, {words(f'{name}_bits')};" for name in names)
    return (
        f".reg .b128 old, {registers}; {joins} "
        f"{opcode} old, [{address}], {registers}; mov.b128 {words('old')}, old;"
    )
