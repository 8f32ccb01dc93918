"""Explains why two accesses are not ordered, and says how to fix it."""

from dataclasses import dataclass

import numpy as np

from ptxgen.diagnostics import Note
from ptxgen.sim.api import INIT_HELP, Atomic, Grid, Init, Load, Op
from ptxgen.sim.events import Group, MBarrier, Scope
from ptxgen.verify.order.access_kinds import IN_TENSOR_MEMORY, Kind, Role
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import History
from ptxgen.verify.report import advice
from ptxgen.verify.report.findings import OrderFault

NON_COHERENT_HELP = (
    "use an ordinary load: drop `.nc`, `__ldg` or `const __restrict__` for data that the kernel writes"
)
_WAITS = {
    "wgmma": "`wgmma.commit_group` and a `wgmma.wait_group` that covers it",
    "tcgen05.commit": "`tcgen05.commit` in the same thread, and wait for its mbarrier",
}
_WORK: dict[Role | None, str] = dict.fromkeys(("matrix", "accumulator", "operand"), "the tensor core for ")
_WORK["registers"] = ""
IN_STEP = Note("this can work while the lanes of a warp run in step, but nothing makes them do so")
_IN_ORDER = Note("this can work while the GPU happens to serve them in order")
_NO_ACQUIRE = Note("this can work while no cache holds an old copy, and the compiler keeps the order")
_FOREIGN_FENCE = (
    "the first access is fenced, which usually works since today's fences wait for their thread's writes; "
    "but a fence is promised to serve only its own thread's later signals, so make the signal a release"
)


@dataclass(frozen=True)
class Conflict:
    """Two accesses to `location`, by their stamps. `thread` makes the later one, or starts its copy."""

    grid: Grid
    location: int
    thread: int
    earlier_kind: Kind
    earlier: int
    later_kind: Kind
    later: int


class Explanations:
    def __init__(self, history: History) -> None:
        self.history, self.ordering = history, history.ordering
        self.issuer, self.name = self.ordering.thread_of, self.ordering.machine.name
        self.completions: dict[Op, Group | MBarrier] = {}  # of the asynchronous work that each one started

    def race(self, conflict: Conflict) -> OrderFault:
        first, second = (self.ordering.op_of(event) for event in (conflict.earlier, conflict.later))
        if any(isinstance(op, Load) and op.non_coherent for op in (first, second)):
            return self.non_coherent(conflict)
        if isinstance(first, Init) and conflict.later_kind.on_barrier:
            notes = Note("nothing makes the use wait for the initialisation")
            return self._fault("uninitialized-mbarrier", conflict, INIT_HELP, notes)
        if conflict.earlier_kind.role in IN_TENSOR_MEMORY:
            help = f"{self._wait_for(first)}; between threads, add a barrier, with `tcgen05.fence` around it"
            return self._fault("tensor-memory-in-flight", conflict, help, Note("that may not be over yet"))
        if conflict.earlier_kind.role == "matrix":
            help = f"{self._wait_for(first)}, and only then free this memory for the writer"
            return self._fault("mma-in-flight", conflict, help, Note("it may still be reading"))
        if conflict.earlier_kind.is_copy:
            return self._copy_in_flight(conflict, first)
        return self._fault("data-race", conflict, *self._missing_order(conflict))

    def non_coherent(self, conflict: Conflict) -> OrderFault:
        notes = Note("the non-coherent cache may keep an old value, whatever synchronises the two")
        return self._fault("non-coherent-load", conflict, NON_COHERENT_HELP, notes)

    def overtaken_load(self, conflict: Conflict) -> OrderFault:
        notes = Note(
            "ptxas can move such a load past stores and barriers, down to the first use of its value"
        )
        return self._fault("non-coherent-load", conflict, NON_COHERENT_HELP, notes)

    def missing_proxy_fence(self, conflict: Conflict) -> OrderFault:
        work = "matrix product" if conflict.later_kind.role else "bulk copy"
        notes = Note(f"a {work} goes through the async proxy, and a barrier alone does not order the two")
        help = f"put `fence.proxy.async` after the writes, before the barrier that leads to the {work}"
        if conflict.later_kind.role:
            return self._fault("unfenced-mma", conflict, help, notes)
        return self._fault("unfenced-bulk-copy", conflict, help, notes)

    def torn_vector(self, conflict: Conflict) -> OrderFault:
        notes = Note(
            "the poll tests another element; that usually works, since today's GPUs move an aligned vector "
            "in one piece, but each element is an access of its own, and may arrive alone"
        )
        help = "put a tag and its data in one scalar (`.b64` or `.b128`), or test every element"
        return self._fault(
            "torn-vector", conflict, help, notes, action="can end its poll with an old value of"
        )

    def split_load(self, conflict: Conflict) -> OrderFault:
        notes = Note(
            "this is one access in PTX, but ptxas can split a `.b128` load that a loop can skip, "
            "if just one word of each half is used"
        )
        help = "put tag and data in one `.b64`, load on every pass, or XOR all other words into the tag"
        return self._fault(
            "torn-vector", conflict, help, notes, action="can end its poll with an old value of"
        )

    def stale_read(self, conflict: Conflict) -> OrderFault:
        notes = Note("the reader has waited for the writer, but a relaxed or volatile access orders no other")
        help = "signal with a release, and wait with an acquire, of a scope that holds both threads"
        return self._fault("stale-read", conflict, help, notes, _IN_ORDER, action="can read an old value of")

    def idle_poll(self, conflict: Conflict) -> OrderFault:
        notes = Note("the poll's test also holds for what the word held before, so it need not wait at all")
        help = "give each use of the slot a tag that differs from the last one and from the initial value"
        return self._fault(
            "stale-read", conflict, help, notes, action="can end its poll with an old value of"
        )

    def unordered_volatile(self, conflict: Conflict) -> OrderFault:
        notes = Note(
            "`volatile` orders nothing between threads, and the lanes of a warp need not run in step"
        )
        help = "put `__syncwarp()` or a barrier between the two; if either value will do, load it relaxed"
        return self._fault(
            "unordered-volatile", conflict, help, notes, action="can read the old or the new value of"
        )

    def lost_store(self, conflict: Conflict) -> OrderFault:
        notes = Note("no release and acquire join them, so the earlier write can land last")
        help = "order the two: a release after the earlier write, and an acquire before the later one"
        return self._fault("lost-store", conflict, help, notes, action="can lose its write to")

    def _wait_for(self, work: Op) -> str:
        group = self.completions[work]
        assert isinstance(group, Group)
        return f"after `{work.text.partition('.sync')[0]}`, put {_WAITS.get(group.name, f'`{group.name}`')}"

    def _copy_in_flight(self, conflict: Conflict, copy: Op) -> OrderFault:
        if isinstance(group := self.completions[copy], MBarrier):
            wait = "a wait for the mbarrier phase that counts its bytes"
        else:
            read = " (`.read` frees only its source)" if conflict.earlier_kind.writes else ""
            which = f"that covers it{read}" if group.has_read_wait else "whose count leaves that group out"
            wait = f"`{group.name}.commit_group` and a `{group.name}.wait_group` {which}"
        help = f"before this access put {wait}"
        if self.issuer(conflict.earlier) != conflict.thread and isinstance(group, Group):
            help += ", in the thread that started the copy, and then a barrier"
        if conflict.earlier_kind.writes and conflict.later_kind.writes and conflict.later_kind.is_copy:
            help = f"give the two copies different destinations, or {help}"
        return self._fault("copy-in-flight", conflict, help, Note("the copy may still be running"))

    def _missing_order(self, conflict: Conflict) -> tuple[str, *tuple[Note, ...]]:
        ordering, earlier_kind, later_kind = self.ordering, conflict.earlier_kind, conflict.later_kind
        thread, event = np.array([conflict.thread]), np.array([conflict.earlier])
        distance = Scope(int(ordering.distance(thread, np.array([self.issuer(conflict.earlier)]))[0]))
        scope = f"`.{ordering.spelling(distance)}`"
        if earlier_kind.scope and later_kind.scope and not earlier_kind.on_barrier:
            if not earlier_kind.is_coherent_with(later_kind):
                return "access it with one width everywhere", Note("both are strong, but they are not alike")
            return f"give both accesses the scope {scope}", Note("a scope does not include the other thread")
        if not (ordering.follows(thread, event)[0] and (poll := self._last_wait(conflict.thread))):
            barrier = {Scope.CTA: "`__syncthreads()`", Scope.CLUSTER: "a cluster barrier"}.get(distance)
            if later_kind.async_proxy and barrier:
                help = (
                    f"put {barrier} between the two, or another barrier of all the threads that use the tile"
                )
                return help, Note("nothing orders one before the other")
            separation = int(ordering.separation(thread, np.array([self.issuer(conflict.earlier)]))[0])
            separation = min(separation, Scope.DEVICE) + (ordering.spelling(distance) == "sys")
            first, second = map(ordering.op_of, (conflict.earlier, conflict.later))
            help = advice.unordered(conflict.grid.program, first, second, separation)
            return help, Note("nothing orders one before the other") if separation else IN_STEP
        return self._weak_signal(conflict, poll, distance)

    def _last_wait(self, thread: int) -> int:
        """The thread's own, or else the latest in its block that it follows; 0 if there is none."""
        ordering = self.ordering
        if ordering.last_poll[thread]:
            return int(ordering.last_poll[thread])
        polls = ordering.last_poll[ordering.domains[0] == ordering.domains[0, thread]]
        polls = polls * ordering.follows(np.array([thread]), polls)
        return int(polls[(polls & TIME).argmax()])

    def _weak_signal(self, conflict: Conflict, poll: int, distance: Scope) -> tuple[str, *tuple[Note, ...]]:
        ordering, event, waiter = self.ordering, np.array([conflict.earlier]), actor_of(np.array([poll]))
        scope, op = f"`.{ordering.spelling(distance)}`", ordering.op_of(poll)
        is_wait, there = op.in_wait_loop or not isinstance(op, Atomic), op.place.notes
        noun, does, did = (
            ("wait", "waits", "waited") if is_wait else ("atomic", "runs an atomic", "ran an atomic")
        )
        who = "the second thread" if waiter[0] == conflict.thread else self.name(int(waiter[0]))
        if ordering.clocks.knows(ordering.unacquired[:, waiter], event).any():
            help = f"make the {noun} an acquire of scope {scope}, or follow it with a fence of that scope"
            notes = [*there(f"{who} {does} here, but does not acquire what was released"), _NO_ACQUIRE]
            return help, *notes
        acquire = "wait with an acquire" if is_wait else "make the atomic an acquire"
        help = f"signal with a release, and {acquire}, both of scope {scope} or wider"
        notes = [*there(f"{who} last {did} here, but no release and acquire of scope {scope} join them")]
        notes += self._signal(poll, "ended that wait" if is_wait else "wrote what it read")
        if ordering.clocks.knows(ordering.fenced[distance - 1, [self.issuer(conflict.earlier)]], event)[0]:
            notes.append(Note(_FOREIGN_FENCE))
        return help, *notes

    def _signal(self, poll: int, action: str) -> list[Note]:
        """Where the write is that ended the poll, if that is still on record."""
        for reads, rows in reversed(self.history.reads_from):
            for write in self.history.rows[rows[reads == poll]]:
                if write["depth"]:
                    op, writer = self.ordering.op_of(int(write["stamp"])), self.issuer(int(write["stamp"]))
                    return [*op.place.notes(f"{self.name(writer)} {action} here, with `{op.text}`")]
        return []

    def _fault(self, rule: str, conflict: Conflict, help: str, *notes: Note, action: str = "") -> OrderFault:
        first, second = (self.ordering.op_of(event) for event in (conflict.earlier, conflict.later))
        other, where = self.issuer(conflict.earlier), conflict.grid.spaces.describe(conflict.location)
        ours, theirs = (
            self._action(conflict.thread, conflict.later_kind),
            self._action(other, conflict.earlier_kind),
        )
        notes = (*first.place.notes(f"{theirs} it here, with `{first.text}`"), *notes)
        ours = f"{self.name(conflict.thread)} {action}" if action else ours
        message = f"{ours} {where}, which {theirs}"
        fault = OrderFault(rule, message, second.place, help, notes, (conflict.thread, other))
        fault.places = first.place, second.place
        return fault

    def _action(self, thread: int, kind: Kind) -> str:
        verb = "uses" if kind.on_barrier else "writes" if kind.writes else "reads"
        work = _WORK.get(kind.role, "a copy by " * kind.is_copy)
        return f"{work}{self.name(thread)} {verb}"
