"""The classic litmus tests, written out for an ordering, a scope, a size and a placement."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ptxgen.families.litmus.harness import TORN
from ptxgen.families.litmus.wrappers import Width

Shape = Literal[
    "message-passing",
    "store-buffering",
    "load-buffering",
    "coherence",
    "iriw",
    "atomicity",
    "tearing",
    "vector-tearing",
]
Ordering = Literal["weak", "volatile", "relaxed", "release-acquire", "fence", "one-sided-fence", "fence-sc"]
Scope = Literal["cta", "cluster", "gpu", "sys"]
Placement = Literal["same-block", "same-cluster", "different-blocks"]

UNSCOPED = ("weak", "volatile")


class _Template(NamedTuple):
    """Accesses have `{load}` or `{store}` for their ordering. `target` is the outcome asked about."""

    threads: tuple[tuple[str, ...], ...]
    target: str


_WRITE_X, _WRITE_Y = "st.{store} x, 1", "st.{store} y, 1"
_TEARING = _Template(((_WRITE_X,), ("ld.{load} r0, x",)), f"P1:r0 == {TORN}")
_TEMPLATES: dict[Shape, _Template] = {
    "message-passing": _Template(
        (("st.weak data, 1", "st.{store} flag, 1"), ("ld.{load} r0, flag", "ld.weak r1, data")),
        r"P1:r0 == 1 /\ P1:r1 == 0",
    ),
    "store-buffering": _Template(
        ((_WRITE_X, "ld.{load} r0, y"), (_WRITE_Y, "ld.{load} r0, x")), r"P0:r0 == 0 /\ P1:r0 == 0"
    ),
    "load-buffering": _Template(
        (("ld.{load} r0, x", _WRITE_Y), ("ld.{load} r0, y", _WRITE_X)), r"P0:r0 == 1 /\ P1:r0 == 1"
    ),
    "coherence": _Template(
        ((_WRITE_X,), ("ld.{load} r0, x", "ld.{load} r1, x")), r"P1:r0 == 1 /\ P1:r1 == 0"
    ),
    "iriw": _Template(
        (
            (_WRITE_X,),
            (_WRITE_Y,),
            ("ld.{load} r0, x", "ld.{load} r1, y"),
            ("ld.{load} r0, y", "ld.{load} r1, x"),
        ),
        r"P2:r0 == 1 /\ P2:r1 == 0 /\ P3:r0 == 1 /\ P3:r1 == 0",
    ),
    "atomicity": _Template((("atom.{atom}.exch r0, x, 1",),) * 2, r"P0:r0 == 0 /\ P1:r0 == 0"),
    "tearing": _TEARING,
    "vector-tearing": _TEARING,
}
_NOT_ATOMIC = _TEMPLATES["atomicity"]._replace(threads=(("ld.{load} r0, x", _WRITE_X),) * 2)
_READS_SWAPPED = _TEMPLATES["coherence"]._replace(
    threads=((_WRITE_X,), ("ld.{load} r1, x", "ld.{load} r0, x"))
)


class Cell(NamedTuple):
    """One entry of the matrix. A `twin` has lost whatever in its shape could forbid the target."""

    shape: Shape
    ordering: Ordering
    scope: Scope | None
    size: int
    placement: Placement
    twin: bool = False

    @property
    def width(self) -> Width:
        if self.shape == "tearing" and self.twin:
            return Width(16, "halves")
        return Width(self.size, "vector" if self.shape == "vector-tearing" else "scalar")

    @property
    def ordering_and_scope(self) -> str:
        return f"{self.ordering}.{self.scope}" if self.scope else self.ordering

    def weakened(self) -> Cell:
        """A cell whose target the model allows, to show whether the harness can provoke it at all."""
        if self.ordering in UNSCOPED:
            return self._replace(twin=True)
        return self._replace(ordering="relaxed", twin=True)

    def text(self) -> str:
        """The cell as a litmus file."""
        threads, target = self._template()
        columns = [list(self._code(thread)) for thread in threads]
        rows = [[self._place(index) for index in range(len(threads))]]
        rows += map(list, itertools.zip_longest(*columns, fillvalue=""))
        name = f"{self.shape},{self.ordering_and_scope},{self.size}B{',weakened' if self.twin else ''}"
        return "\n".join(
            [f"PTX {name}", "{}", *(" | ".join(row) + " ;" for row in rows), f"exists ({target})"]
        )

    def _template(self) -> _Template:
        if self.shape == "atomicity" and (self.twin or self.ordering in UNSCOPED):
            return _NOT_ATOMIC
        return _READS_SWAPPED if self.shape == "coherence" and self.twin else _TEMPLATES[self.shape]

    def _place(self, index: int) -> str:
        cta = 0 if self.placement == "same-block" else index
        return f"P{index}@cta {cta},cluster {cta if self.placement == 'different-blocks' else 0},gpu 0"

    def _code(self, accesses: tuple[str, ...]) -> Iterator[str]:
        orders = dict.fromkeys(("load", "store", "atom"), f"relaxed.{self.scope}")
        if self.ordering in UNSCOPED:
            orders = dict.fromkeys(orders, self.ordering)
        elif self.ordering == "release-acquire":
            strong = {"load": "acquire", "store": "release", "atom": "acq_rel"}
            orders = {access: f"{order}.{self.scope}" for access, order in strong.items()}
        yield accesses[0].format(**orders)
        for before, after in itertools.pairwise(accesses):
            yield from (f"fence.{order}.{self.scope}" for order in self._fences(before, after))
            yield after.format(**orders)

    def _fences(self, before: str, after: str) -> list[str]:
        if self.ordering == "one-sided-fence":
            return ["acquire"] * before.startswith("ld") + ["release"] * after.startswith("st")
        return {"fence": ["acq_rel"], "fence-sc": ["sc"]}.get(self.ordering, [])
