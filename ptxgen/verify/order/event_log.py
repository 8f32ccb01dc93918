"""The instruction of each event of a run, and the first thread that took part in it."""

from array import array

from ptxgen.sim.api import Op

_PAGE_BITS = 6
_IN_PAGE = (1 << _PAGE_BITS) - 1
_Page = tuple[list[Op], "array[int]"]


class EventLog:
    """A loop repeats its events, so equal pages of the log are stored once."""

    def __init__(self) -> None:
        self._pages: list[_Page] = [([Op()], array("i", [0]))]
        self._distinct: dict[int, _Page] = {}  # by their hashes

    @property
    def nbytes(self) -> int:
        return 8 * len(self._pages) + (12 * len(self._distinct) << _PAGE_BITS)

    def add(self, op: Op, thread: int) -> None:
        ops, threads = page = self._pages[-1]
        ops.append(op)
        threads.append(thread)
        if len(ops) > _IN_PAGE:
            known = self._distinct.setdefault(hash((*ops, *threads)), page)
            self._pages[-1:] = known if known == page else page, ([], array("i"))

    def op(self, time: int) -> Op:
        return self._pages[time >> _PAGE_BITS][0][time & _IN_PAGE]

    def thread(self, time: int) -> int:
        return self._pages[time >> _PAGE_BITS][1][time & _IN_PAGE]
