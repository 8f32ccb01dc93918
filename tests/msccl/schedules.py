"""Schedules in a few lines each, written out as MSCCL XML."""

import re

from ptxgen.msccl.reader import parse_schedule

_STEP = re.compile(
    r"(?P<type>\w+)(?: (?P<src>[ios])(?P<srcoff>-?\d+))?(?: >(?P<dst>[ios])(?P<dstoff>-?\d+))?"
    r"(?: x(?P<cnt>\d+))?(?: after (?P<depid>\d+)\.(?P<deps>\d+))?(?P<hasdep> !)?"
)


def block(steps, send=-1, recv=-1, chan=0):
    """Steps look like `rrc i0 >o1 x2 after 1.0 !`: source, destination, count, dependency, `hasdep`."""
    return {"send": send, "recv": recv, "chan": chan}, [step.strip() for step in steps.split(";")]


def xml(ranks, *, coll="allreduce", chunks=1, scratch=0, **algo):
    """One element on each line. `ranks` holds a list of blocks for each rank."""
    head = {"name": "test", "coll": coll, "proto": "Simple", "ngpus": len(ranks), "nchunksperloop": chunks}
    share = chunks // len(ranks)
    sizes = {
        "i_chunks": share if coll == "allgather" else chunks,
        "o_chunks": share if coll.startswith("reduce") and coll != "reduce" else chunks,
        "s_chunks": scratch,
    }
    lines = [f"<algo {_attributes(head | {'nchannels': 2, 'inplace': 1} | algo)}>"]
    for rank, blocks in enumerate(ranks):
        lines.append(f"  <gpu {_attributes({'id': rank} | sizes)}>")
        for number, (peers, steps) in enumerate(blocks):
            lines.append(f"    <tb {_attributes({'id': number} | peers)}>")
            lines += [f"      <step {_step(position, step)}/>" for position, step in enumerate(steps)]
            lines.append("    </tb>")
        lines.append("  </gpu>")
    return "\n".join([*lines, "</algo>", ""])


def schedule(ranks, **options):
    return parse_schedule(xml(ranks, **options), "test.xml")


def pair(steps, *others):
    """Two ranks that do the same, each with a first block that talks to the other."""
    return [[block(steps, send=1 - rank, recv=1 - rank), *map(block, others)] for rank in range(2)]


def _step(position, text):
    found = _STEP.fullmatch(text)
    return _attributes(
        {
            "s": position,
            "type": found["type"],
            "srcbuf": found["src"] or "i",
            "srcoff": found["srcoff"] or -1,
            "dstbuf": found["dst"] or "o",
            "dstoff": found["dstoff"] or -1,
            "cnt": found["cnt"] or int(found["type"] != "nop"),
            "depid": found["depid"] or -1,
            "deps": found["deps"] or -1,
            "hasdep": int(bool(found["hasdep"])),
        }
    )


def _attributes(values):
    return " ".join(f'{key}="{value}"' for key, value in values.items())
