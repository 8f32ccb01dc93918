import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

HANG = Path(__file__).parents[2] / "examples/hang.cu"
VERIFY = ["-m", "ptxgen", "verify", HANG, "-DARRIVALS=128", "--grid=1", "--block=256", "--arg=buffer:512"]
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


def obey_permissions():
    """Root ignores them, unless it gives that up before it starts a program."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


def python(words, cache):
    environment = {**os.environ, "PTXGEN_CACHE_DIR": str(cache)}
    return subprocess.run(
        [sys.executable, *words], env=environment, preexec_fn=obey_permissions, capture_output=True, text=True
    )


@pytest.mark.parametrize("state", ["empty", "warm", "corrupt"])
def test_a_read_only_cache_does_no_harm(tmp_path, state):
    if state != "empty":
        assert python(VERIFY, tmp_path).returncode == 0
    for path in (*tmp_path.rglob("*"), tmp_path):
        if state == "corrupt" and path.is_file():
            path.write_bytes(b"junk")
        path.chmod(0o500)
    if python(["-c", f"open({str(tmp_path / 'new')!r}, 'w')"], tmp_path).returncode == 0:
        pytest.skip("this user cannot be made to obey permissions")
    done = python(VERIFY, tmp_path)
    assert (done.returncode, done.stdout.partition(":")[0], done.stderr) == (0, "verified", "")
