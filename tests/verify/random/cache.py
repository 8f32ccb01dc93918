"""Keeps the oracle's answers on disk, so that a rerun pays only for the verifier."""

import hashlib
import pickle
from pathlib import Path

from tests.verify.random.oracle import decide

_SOURCES = "arithmetic collectives copies kernel liveness machine mbarriers memory oracle"


def remembering(folder):
    """`decide`, with its answers in `folder`. They hold only for the oracle's present code."""
    code = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES.split())
    folder.mkdir(parents=True, exist_ok=True)

    def oracle(kernel):
        path = folder / hashlib.sha256(code + repr(kernel).encode()).hexdigest()
        if not path.exists():
            (draft := path.with_suffix(".new")).write_bytes(pickle.dumps(decide(kernel)))
            draft.replace(path)
        return pickle.loads(path.read_bytes())

    return oracle
