"""A kernel's registers and variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.syntax import Operand

Registers = dict[int, Array]


@dataclass(frozen=True)
class Slot:
    """One value for each thread. Constants, special registers and addresses are slots that nothing writes.

    `key` is the constant, the name of the special register or global variable, or the offset.
    """

    dtype: np.dtype[Any]
    kind: Literal["register", "constant", "special", "global", "shared", "parameter", "parameter address"] = (
        "register"
    )
    key: int | str = 0


@dataclass(frozen=True)
class Symbol:
    """A variable. `offset` places it in the shared, local or parameter space. For `tag`, see `bounds`.

    Up to `slack` bytes at the end of a local variable may be padding, which aligns the next one.
    """

    name: str
    space: str
    size: int
    offset: int = 0
    type: str = "b8"
    initializer: Operand | None = None
    tag: int = 0
    slack: int = 0

    @property
    def address(self) -> int:
        return self.tag | self.offset


class RegisterFile(dict[int, Array]):
    """A slot's array is made when it is first used. `initial` gives the value of one that is no register."""

    def __init__(self, slots: Sequence[Slot], lanes: int, initial: Callable[[Slot], Array | int]) -> None:
        self._slots, self._lanes, self._initial = slots, lanes, initial

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.values() if values.base is None)

    def __missing__(self, number: int) -> Array:
        slot = self._slots[number]
        if slot.kind == "register":
            values = np.zeros(self._lanes, slot.dtype)
        else:
            values = np.broadcast_to(np.asarray(self._initial(slot)).astype(slot.dtype), self._lanes)
        self[number] = values
        return values
