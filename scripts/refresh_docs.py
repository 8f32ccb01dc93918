"""Rewrite the pages of docs/ that are made from the code."""

import json
import subprocess
import sys
from pathlib import Path

from ptxgen import families
from ptxgen.ptx import reference, table
from ptxgen.sim.decode.table import is_modelled
from ptxgen.workflows.schema import json_schema, keys_of, values_text

DOCS = Path(__file__).resolve().parent.parent / "docs"


def key_row(key, schema):
    default = f"`{json.dumps(schema['default'])}`" if "default" in schema else ""
    cells = (
        f"`{key}`",
        values_text(schema),
        "required" if schema.get("needed") else default,
        schema["description"],
    )
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def keys_page():
    lines = ["# Spec keys", "", "Every family's keys. `make docs` writes this page from the code."]
    for name in families.NAMES:
        lines += ["", f"## {name}", "", "| key | values | default | meaning |", "|---|---|---|---|"]
        lines += [key_row(key, schema) for key, schema in keys_of(name).items()]
    return "\n".join(lines) + "\n"


def unmodelled_page():
    lines = [
        "# Instructions that are not modelled",
        "",
        "The simulator has no form of these. [The verifier](verifier-limits.md) says what happens at one,",
        "and which forms of other instructions are missing. `make docs` writes this page from the code.",
        "",
        "| kind | instructions |",
        "|---|---|",
    ]
    for family, title in table.FAMILIES.items():
        entries = [entry for entry in table.entries() if entry.family == family and entry.depth != "newer"]
        if names := [f"`{entry.name}`" for entry in entries if not is_modelled(entry.name)]:
            lines.append(f"| {title} | {', '.join(names)} |")
    return "\n".join([*lines, "", "Nor does it have what is newer than PTX ISA 9.0.\n"])


def pages():
    rules = subprocess.check_output([sys.executable, "-m", "ptxgen", "explain", "--all"], encoding="utf-8")
    return {
        "instructions.md": reference.page(),
        "keys.md": keys_page(),
        "not-modelled.md": unmodelled_page(),
        "rules.md": rules,
        "spec.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
