"""Tries to verify a launch whose first run depended on the order of contenders, by the arguments of
`contention`."""

from dataclasses import replace

from ptxgen.diagnostics import Note
from ptxgen.sim.api import Flow, flow_of
from ptxgen.verify.contention.joint_grid import can_join
from ptxgen.verify.contention.plan import Plan
from ptxgen.verify.contention.proof import Proof
from ptxgen.verify.explore.schedules import Schedule, ranked
from ptxgen.verify.memory.footprints import RECORDING
from ptxgen.verify.runner import Runner
from ptxgen.verify.runs import Run
from ptxgen.verify.spin.expiry import has_timeout

_MAX_PLANS = 6


def has_voted_poll(flow: Flow) -> bool:
    return any(op.in_wait_loop and op.neutral_vote is not None for op in flow.code)


class Arguments:
    """`obstacle` says why they did not hold. Their runs acquire too little, so a fault in one shows
    nothing."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self.obstacle = runner, list[Note]()

    def prove(self, first: Run) -> list[Run]:
        """Runs that together stand for every schedule, or none."""
        if not can_join(self._runner.launches):
            return []
        flow = flow_of((loaded := self._runner.launches[0]).program)
        start = (
            Plan()
            .with_flows(first.flows)
            .with_reads(flow, (dependence.op for dependence, _ in first.dependences))
        )
        if start.is_empty:
            return []
        gives_up = has_timeout(loaded.program)
        for unbounded_spins in (True, False) if has_voted_poll(flow) else (False,):
            schedule, plan = (
                Schedule(unbounded_spins=unbounded_spins, patient=gives_up, tries_giving_up=gives_up),
                start,
            )
            for _ in range(_MAX_PLANS):
                run = self._runner.run(schedule, proof := Proof(plan))
                if self._holds(run, proof):
                    self._record(proof)
                    return self._with_other_holders(run, proof)
                plan, tried = proof.plan.with_reads(flow, (d.op for d, _ in run.dependences)), plan
                if run.stop or plan == tried:
                    break
        return []

    def _holds(self, run: Run, proof: Proof) -> bool:
        notes = [run.stop.reason] if run.stop else [note for _, note in run.dependences] * proof.is_complete
        self.obstacle = notes[:1] or self.obstacle
        return proof.is_complete and not (run.stop or run.fault or run.dependences)

    def _record(self, proof: Proof) -> None:
        """What contests do in other orders can conflict with the host and with other launches too."""
        if recording := RECORDING.get(self._runner.memory):
            for footprint in proof.footprints:
                for op, batch in footprint.batches():
                    recording.add(op, batch)

    def _with_other_holders(self, run: Run, proof: Proof) -> list[Run]:
        """See `last_arrivers`."""
        if not (holders := proof.last_arrivers.threads):
            return [run]
        schedule = replace(run.schedule, priorities=ranked(len(self._runner.blocks), holders.values(), ()))
        again = self._runner.run(schedule, other := Proof(proof.plan))
        is_other = self._holds(again, other) and holders.items().isdisjoint(
            other.last_arrivers.threads.items()
        )
        return [again, run] if is_other else []
