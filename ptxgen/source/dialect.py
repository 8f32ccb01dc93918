"""Tells PTX from host and AMD assembly. The first opcode cannot: x86 has `mov`, and RISC-V has `fence`."""

from __future__ import annotations

import re

from ptxgen.source.statement import AsmStatement

PTX_CONSTRAINTS = frozenset("hrlqfdnC")

_TYPE = r"[busf](?:8|16|32|64|128)|pred|b?f16(?:x2)?|tf32|f32x2"
_QUALIFIER = (
    r"sync|aligned|async|shared|global|cluster|cta|gpu|gl|sys|acq_rel|proxy|relaxed|acquire|release|volatile|uni"
    r"|arrive|commit_group|wait_group|wait_all"
)
_OPCODE = r"mbarrier|membar|bar|barrier|griddepcontrol|setmaxnreg|tcgen05|wgmma|multimem|tensormap|nanosleep"
# Arm's vector instructions have PTX's type suffixes, and all begin with `v`.
_PTX = re.compile(
    rf"(?<![\w.])(?:(?!v)[a-z]\w*+ ?(?:\.[\w:%]++)*?\.(?:{_TYPE}|{_QUALIFIER})\b|(?:{_OPCODE})\.[a-z]"
    rf"|vote\.|v\w+(?:\.[us]32){{3}}|\.reg\b|\.pragma\b|\.(?:shared|local) \.)"
)
_BARE_PTX = re.compile(r"(?:[\s{}]|//[^\n]*+|/\*.*?\*/|(?:trap|exit|brkpt|pmevent \d+)\s*+;)*+", re.S)
_AMD = re.compile(r"\b(?:[sv]|ds|buffer|global|flat|scratch)_[a-z]\w+")


def has_ptx(text: str) -> bool:
    return bool(_PTX.search(text))


def is_ptx(statement: AsmStatement, *, compiled_for_device: bool) -> bool:
    """`compiled_for_device` is false under a guard that only the host's or another vendor's compiler passes."""
    text = statement.template.text
    if has_ptx(text):
        return True
    if _AMD.search(text) or not compiled_for_device:
        return False
    fits = all(operand.letter in PTX_CONSTRAINTS for operand in statement.operands)
    on_device = bool(statement.function and statement.function.on_device_only)
    if not text.strip():
        return fits and (on_device or (not statement.operands and set(statement.clobbers) <= {"memory"}))
    return fits and (on_device or bool(_BARE_PTX.fullmatch(text)))
