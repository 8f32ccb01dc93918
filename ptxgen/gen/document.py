"""A spec's TOML, with the line of each key: tomllib keeps no positions."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptxgen.files import read_text
from ptxgen.toml import parse_toml

LARGEST_SPEC = 1 << 20

_LINE_START = re.compile(
    r"""'''[\s\S]*?'''|\"\"\"[\s\S]*?\"\"\"|\#.*"""
    r"""|^[ \t]*\[\[?[ \t]*(?P<table>[A-Za-z_"'][^\]\n,]*)\]\]?[ \t]*(?=\#|$)"""
    r"""|^[ \t]*(?P<key>[\w"'.-]+)[ \t]*=""",
    re.M,
)


@dataclass(frozen=True)
class Document:
    """`lines` holds the top level, and `kernel_lines` each `[[kernel]]`. Nested keys are dotted."""

    data: dict[str, Any]
    path: str | None = None
    folder: Path = Path()
    lines: dict[str, int] = field(default_factory=dict)
    kernel_lines: list[dict[str, int]] = field(default_factory=list)

    def lines_of(self, kernel: int) -> dict[str, int]:
        """Keys that the kernel leaves out are blamed on the top level, or on its header."""
        own = self.kernel_lines[kernel] if kernel < len(self.kernel_lines) else {}
        return {"name": own.get("", self.lines.get("kernel", 1)), **self.lines, **own} if self.path else {}


def read_document(path: Path) -> Document:
    text = read_text(path, limit=LARGEST_SPEC)
    document = Document(parse_toml(text, path), str(path), path.parent)
    _find_lines(document, text)
    return document


def _find_lines(document: Document, text: str) -> None:
    lines, prefix, line, position = document.lines, "", 1, 0
    for match in _LINE_START.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        name = re.sub(r"""["'\s]""", "", match["table"] or match["key"] or "")
        if match["key"]:
            lines.setdefault(prefix + name, line)
        elif name == "kernel":
            document.lines.setdefault(name, line)
            lines, prefix = {"": line}, ""
            document.kernel_lines.append(lines)
        elif name:
            nested = name.startswith("kernel.") and document.kernel_lines
            lines = document.kernel_lines[-1] if nested else document.lines
            prefix = name.removeprefix("kernel.") + "."
            lines.setdefault(prefix[:-1], line)
