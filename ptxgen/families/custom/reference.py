"""The user's Python function that gives the expected outputs. Only checks run it."""

from __future__ import annotations

import inspect
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ptxgen.backend import Array
from ptxgen.errors import InputError
from ptxgen.families.custom.parameters import Custom
from ptxgen.gen.parameters import Point


def expected_outputs(point: Point[Custom], known: Mapping[str, Any], outputs: list[str]) -> dict[str, Array]:
    """The function gets whichever of the inputs, scalars and axes it names."""
    file, _, name = (point.parameters.reference or "").rpartition(":")
    path = point.folder / file
    if not path.is_file():
        raise point.error(f"cannot find {path}", key="reference", help="give the path from the spec's folder")
    try:
        function = runpy.run_path(str(path)).get(name)
        if callable(function):
            wanted = inspect.signature(function).parameters
            answer = function(**{key: value for key, value in known.items() if key in wanted})
    except (Exception, SystemExit) as error:
        raise _at_its_line(error, path) from None
    if not callable(function):
        raise point.error(f"{path} has no function `{name}`", key="reference", help=None)
    if not isinstance(answer, Mapping) and len(outputs) == 1:
        answer = {outputs[0]: answer}
    if not outputs or not isinstance(answer, Mapping) or set(answer) != set(outputs):
        wanted_keys = f"return a dict with the keys {outputs}, or the one output's array"
        raise InputError(f"`{name}` must give every output, and only those", path=path, help=wanted_keys)
    return {key: np.asarray(value) for key, value in answer.items()}


def _at_its_line(error: BaseException, path: Path) -> InputError:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    return InputError(f"the reference raised {type(error).__name__}: {error}", path=path, line=line)
