"""The types of PTX, and which registers may hold them."""

from __future__ import annotations

from typing import Literal, NamedTuple

Kind = Literal["bits", "unsigned", "signed", "float", "predicate"]


class Type(NamedTuple):
    name: str
    bits: int
    kind: Kind

    @property
    def is_integer(self) -> bool:
        return self.kind in ("unsigned", "signed")

    @property
    def constraint(self) -> str | None:
        """The inline asm constraint that carries it. A predicate has none."""
        if self.name in ("f32", "f64"):
            return "f" if self.bits == 32 else "d"
        return None if self.kind == "predicate" else {16: "h", 64: "l", 128: "q"}.get(self.bits, "r")

    def fits(self, register: Type, *, may_be_wider: bool = False) -> bool:
        """Whether that register can be an operand of this type."""
        if "predicate" in (self.kind, register.kind):
            return self == register
        if register.bits != self.bits and not (may_be_wider and register.bits > self.bits):
            return False
        untyped = "bits" in (self.kind, register.kind)
        holds_integer = register.is_integer or register.name == "f16x2"
        return untyped or self == register or (self.is_integer and holds_integer)


_BY_WIDTH: dict[Kind, dict[int, str]] = {
    "predicate": {1: "pred"},
    "bits": {1: "b1", 8: "b8", 16: "b16", 32: "b32", 64: "b64", 128: "b128"},
    "unsigned": {2: "u2", 4: "u4", 8: "u8", 16: "u16", 32: "u32 u16x2", 64: "u64"},
    "signed": {2: "s2", 4: "s4", 8: "s8", 16: "s16", 32: "s32 s16x2", 64: "s64"},
    "float": {
        4: "e2m1",
        6: "e2m3 e3m2",
        8: "e4m3 e5m2 ue8m0 ue4m3 e2m1x2",
        16: "f16 bf16 e4m3x2 e5m2x2 e2m3x2 e3m2x2 ue8m0x2 e2m1x4",
        32: "f32 tf32 f16x2 bf16x2 e4m3x4 e5m2x4 e2m3x4 e3m2x4",
        64: "f64 f32x2",
    },
}

TYPES: dict[str, Type] = {
    name: Type(name, bits, kind)
    for kind, widths in _BY_WIDTH.items()
    for bits, names in widths.items()
    for name in names.split()
}

# The register that nvcc declares for each constraint. From sm_100 on, "f" and "d" are untyped too.
CONSTRAINTS: dict[str, Type] = {
    letter: TYPES[name]
    for letter, name in {"h": "b16", "r": "b32", "l": "b64", "q": "b128", "f": "f32", "d": "f64"}.items()
}
