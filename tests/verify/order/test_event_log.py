from ptxgen.sim.api import Op
from ptxgen.verify.order.event_log import EventLog


def test_a_loop_takes_little_room_and_loses_no_event():
    ops, log = [Op() for _ in range(7)], EventLog()
    events = [(ops[n % 7], 5 if n == 9000 else n % 2) for n in range(20_000)]
    for event in events:
        log.add(*event)
    assert [(log.op(time), log.thread(time)) for time in range(1, 20_001)] == events
    assert log.nbytes < len(events)
