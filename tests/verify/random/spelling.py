"""A kernel as PTX.

A copy moves at least 16 bytes, so that is the size of the elements of an array that is copied. A store fills
such an element with four equal words, and a load takes the first.
"""

from tests.verify.random.kernel import BRANCHES, COPIES

HEADER = ".version 8.8\n.target sm_90\n.address_size 64\n"
BITWISE = ("and", "or", "xor", "exch", "cas")
WIDE = 16
COUNTED = ".mbarrier::complete_tx::bytes"
NAMES = {
    "cp": "cp.async",
    "bulk": "cp.async.bulk",
    "cluster": "barrier.cluster",
    "proxy_fence": "fence.proxy.async",
    "init_fence": "fence.mbarrier_init.release.cluster",
}


class Spelling:
    """`buffers` are the parameters, with their sizes in bytes."""

    def __init__(self, kernel):
        self._kernel, self._layout = kernel, kernel.layout
        self._widths = dict.fromkeys(kernel.arrays, 4)
        for op in kernel.code:
            if op.opcode in ("mbarrier", *COPIES):
                self._widths |= {address.array: WIDE for address in op.addresses}
        self._bytes = {name: width * kernel.sizes[name] for name, width in self._widths.items()}
        self.buffers = {name: size for name, size in self._bytes.items() if not name.startswith("s_")}

    @property
    def options(self):
        """Those of `ptxgen verify`, which has only one device."""
        cluster = f" --cluster {self._layout.cluster}" * (self._layout.cluster > 1)
        arguments = "".join(f" --arg buffer:{size}" for size in self.buffers.values())
        arguments += " --arg 0" * (self._layout.devices > 1)
        return f"--grid {self._layout.blocks} --block {self._layout.block_size}{cluster}{arguments}"

    @property
    def ptx(self):
        code, parameters = self._kernel.code, [f".param .u64 {name}" for name in self.buffers]
        parameters += [".param .u32 first_block"] * (self._layout.devices > 1)
        body = [*self._opening(), *(self._statement(op, pc) for pc, op in enumerate(code)), "End:", "ret;"]
        if any(op.target == "Trap" for op in code):
            body += ["Trap:", "trap;"]
        indented = "".join(f"{'' if line.endswith(':') else '  '}{line}\n" for line in body)
        return f"{HEADER}.visible .entry k({', '.join(parameters)}) {{\n{indented}}}\n"

    def _opening(self):
        layout, code = self._layout, self._kernel.code
        registers = dict.fromkeys(["me", "t", "b", *(op.result for op in code if op.result)])
        yield f".reg .pred %p; .reg .b32 {', '.join(f'%{name}' for name in registers)};"
        yield f".reg .b64 {', '.join(f'%{name}' for name in ('at<3>', *self._bytes))};"
        for name, size in self._bytes.items():
            if name in self.buffers:
                yield f"ld.param.u64 %{name}, [{name}]; cvta.to.global.u64 %{name}, %{name};"
            else:
                yield f".shared .align {self._widths[name]} .b8 {name}[{size}]; mov.u64 %{name}, {name};"
        yield "mov.u32 %b, %ctaid.x; mov.u32 %t, %tid.x;"
        if layout.devices > 1:
            yield "ld.param.u32 %me, [first_block]; add.u32 %b, %b, %me;"
        if layout.warps > 1:
            yield f"and.b32 %me, %t, 31; setp.ge.u32 %p, %me, {layout.lanes}; @%p bra End;"
            yield f"shr.u32 %t, %t, 5; mad.lo.u32 %t, %t, {layout.lanes}, %me;"
        yield f"mad.lo.u32 %me, %b, {layout.per_block}, %t;"
        for pc, op in enumerate(code):
            if op.modifiers == ("count",):
                yield f".reg .b32 %tries{pc}; mov.u32 %tries{pc}, 0;"
            elif op.modifiers == ("clock",):
                yield f".reg .b64 %start{pc}; mov.u64 %start{pc}, %globaltimer;"

    def _statement(self, op, pc):
        if not op.addresses:
            return _without_address(op, pc)
        before, addresses = zip(*map(self._address, op.addresses, ("%at0", "%at1", "%at2")), strict=True)
        return f"{''.join(before)}{self._access(op, ', '.join(addresses))};"

    def _address(self, address, register):
        """The code that computes it, and the operand."""
        array, index, rank = address
        if isinstance(index, int) and rank is None:
            return "", f"[%{array}+{self._widths[array] * index}]".replace("+0", "")
        code = f"mad.wide.u32 {register}, {_operand(index)}, {self._widths[array]}, %{array}; "
        if rank is not None:
            code += f"mapa.shared::cluster.u64 {register}, {register}, {_operand(rank)}; "
        return code, f"[{register}]"

    def _access(self, op, addresses):
        first, name = op.addresses[0], ".".join((op.opcode, *op.modifiers))
        space = "global" if not first.is_shared else "shared" if first.rank is None else "shared::cluster"
        operands = "".join(f", {_operand(value)}" for value in op.operands)
        vector = f"{{{(operands * 4)[2:]}}}"
        match op.opcode, *op.modifiers:
            case "cp", "arrive", *noinc:
                return f"{'.'.join(('cp.async.mbarrier.arrive', *noinc))}.shared.b64 {addresses}"
            case ("cp",):
                return f"cp.async.cg.shared.global {addresses}, {WIDE}"
            case "bulk", *_:
                return self._bulk_copy(op, *addresses.split(", "))
            case ("send",):
                return f"st.async.shared::cluster{COUNTED}.v4.u32 {addresses.replace(',', f', {vector},')}"
            case "mbarrier", "init":
                return f"{name}.shared.b64 {addresses}{operands}"
            case "mbarrier", "try_wait" | "test_wait", *_:
                name = name.replace("_wait", "_wait.parity")
                return f"{name}.shared.b64 %p, {addresses}{operands}; selp.u32 %{op.result}, 1, 0, %p"
            case "mbarrier", action, *_:
                size = "".join(f", {WIDE * count}" for count in op.operands)
                name = name.replace("arrive", "arrive.expect_tx") if size else name
                return f"{name}.{space}.b64 {'_, ' * (action == 'arrive')}{addresses}{size}"
            case "st", *_ if self._widths[first.array] == WIDE:
                return f"{name}.{space}.v4.u32 {addresses}, {vector}"
        result = f"%{op.result}, " if op.result else ""
        return f"{name}.{space}.{_type(op.modifiers[-1])} {result}{addresses}{operands}"

    def _bulk_copy(self, op, target, source, mbarrier=None):
        operands = f"{target}, {source}, {WIDE * op.operands[0]}"
        if not mbarrier:
            return f"cp.async.bulk.global.shared::cta.bulk_group {operands}"
        name = f"cp.async.bulk.shared::cluster.{'shared::cta' if op.addresses[1].is_shared else 'global'}"
        if op.modifiers:
            return f"{name}{COUNTED}.multicast::cluster {operands}, {mbarrier}, {2**self._layout.cluster - 1}"
        return f"{name}{COUNTED} {operands}, {mbarrier}"


def _without_address(op, pc):
    operands = [_operand(value) for value in op.operands]
    listed, jump, result = ", ".join(operands), f"@%p bra {op.target};", f"%{op.result}"
    match op.opcode, *op.modifiers:
        case ("label",):
            return f"{op.target}:"
        case ("goto",):
            return f"bra {op.target};"
        case "timeout", "count":
            return f"add.u32 %tries{pc}, %tries{pc}, 1; setp.eq.u32 %p, %tries{pc}, {listed}; {jump}"
        case "timeout", "clock":
            elapsed = f"mov.u64 %at0, %globaltimer; sub.u64 %at0, %at0, %start{pc};"
            return f"{elapsed} setp.gt.u64 %p, %at0, {listed}; {jump}"
        case (branch,) if branch in BRANCHES:
            return f"setp.{branch[1:]}.{'f32' if branch == 'bneu' else 'u32'} %p, {listed}; {jump}"
        case "shfl", mode:
            return f"shfl.sync.{mode}.b32 {result}, {listed}, 31, -1;"
        case "vote", "ballot":
            return f"setp.ne.u32 %p, {listed}, 0; vote.sync.ballot.b32 {result}, %p, -1;"
        case "vote" | "tally", mode:
            vote = "vote.sync.{}.pred %p, %p, -1" if op.opcode == "vote" else "barrier.red.{}.pred %p, 0, %p"
            return f"setp.ne.u32 %p, {listed}, 0; {vote.format(mode)}; selp.u32 {result}, 1, 0, %p;"
        case (name,) if op.result:
            return f"{name}{'.lo' * (name == 'mul')}.{_type(name)} {result}, {listed};"
        case ("nanosleep",):
            return f"nanosleep.u32 {listed};"
    return f"{'.'.join((NAMES.get(op.opcode, op.opcode), *op.modifiers))} {listed}".rstrip() + ";"


def _operand(value):
    return f"%{value}" if isinstance(value, str) else str(value)


def _type(operator):
    return "b32" if operator in BITWISE else "u32"
