import os
import threading
from pathlib import Path

import pytest

from ptxgen.errors import InputError
from ptxgen.files import read_bytes


def written(folder, data):
    path = folder / "file"
    path.write_bytes(data)
    return path


def piped(folder, data):
    """A pipe has no size to go by."""
    path = Path(folder, "pipe")
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(data,), daemon=True).start()
    return path


@pytest.mark.parametrize("holding", [written, piped])
@pytest.mark.parametrize("size", [0, 1, 100])
def test_all_is_read_up_to_the_limit(tmp_path, holding, size):
    assert read_bytes(holding(tmp_path, b"x" * size), limit=100) == b"x" * size


@pytest.mark.parametrize("holding", [written, piped])
def test_one_byte_more_is_refused(tmp_path, holding):
    with pytest.raises(InputError, match="larger than the limit of 100 bytes"):
        read_bytes(holding(tmp_path, b"x" * 101), limit=100)
