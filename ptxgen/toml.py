"""TOML, with errors that name the line."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any

from ptxgen.errors import InputError


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        reason = str(error)
    except (RecursionError, ValueError):
        raise InputError("bad TOML: a value is too long or too deeply nested", path=path) from None
    place = re.search(r" \(at line (\d+), column (\d+)\)", reason)
    raise InputError(
        f"bad TOML: {reason.partition(' (at ')[0]}",
        path=path,
        line=int(place[1]) if place else text.rstrip().count("\n") + 1,
        column=int(place[2]) if place else None,
        help='write each key once, as `key = "text"`, `key = 4` or `key = [2, 4]`, with straight quotes',
    )
