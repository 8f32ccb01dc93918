"""The kinds of kernel that a spec can ask for, one package each."""

from __future__ import annotations

import importlib
from typing import Any

from ptxgen.families.base import Family

NAMES = ("allgather", "pipeline", "warp_specialized", "primitives", "collective", "litmus", "custom")


def family(name: str) -> Family[Any]:
    found: Family[Any] = importlib.import_module(f"{__name__}.{name}").FAMILY
    return found
