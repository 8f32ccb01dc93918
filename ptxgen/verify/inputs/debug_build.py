"""Notices source whose faults the optimiser may hide, so that only a debug build shows them.

It gives a variable that has no value one of its choice. It drops an access past a variable in registers or a
constant table, and a path on which a pointer is null. It replaces a shared variable by what it thinks is
stored there.
"""

import re
from collections.abc import Iterator, Sequence

from ptxgen.binary import Binary
from ptxgen.diagnostics import Diagnostic
from ptxgen.verify.report.names import without_comments

# The budget of a run of the debug build, and that budget times its threads.
_STEPS, _THREAD_STEPS = 50_000, 50_000_000
_LARGEST_PTX = 200_000  # beyond that, a debug build takes too long
_WARNINGS = re.compile(r"is used before its value is set|missing return statement|subscript out of range")
# A statement that starts with a type and a name.
_DECLARATION = re.compile(
    r"(?:[;{}]|^#.*)\s*(?!(?:return|else|using|typedef|extern|goto|struct|class|enum|namespace)\b)"
    r"(?=((?:[\w:]+(?:<[^;{}()]{0,200}>)?(?:\(\w+\))?[\s*]+){1,6})(\w+\s*[\[=,;][^;]{0,400}))",
    re.M,
)
_LIBRARY = re.compile(r'#\s*include\s*[<"](?:cooperative_groups|(?:cuda|cub|thrust|cute|cutlass)/)')
_INDEX = r"(?:\[[^\]\n]{0,80}\]){1,4}"
_UPDATED = re.compile(rf"\b(\w+)(?:{_INDEX})?\s*(?:[-+*|^]=|=\s*(?:f?max|f?min|fma)f?\([^;]{{0,200}}?\b\1\b)")
_GLOBAL = re.compile(r"\b__(?:device|constant|managed)__\b")
_BRACKETED = re.compile(r"\([^()]*\)|\{[^{}]*\}")
_ASSIGNED_NEXT = (
    r"{0}\s*;\s*(?:do\b[\s{{]*(?!{0}\s*=[^;]*\b{0}\b))?"
    r"(?:{0}\s*=|asm\b[^:]*(?:::[^:]+)*:[^:]*\"=\w\"\s*\({0}\))"
)
_NULL = re.compile(r"(?:\*\s*\w+\s*=|[?:])\s*(?:nullptr|NULL)\b|\*\s*\w+\s*(?:=\s*0|(?:=\s*)?\{\})\s*;")
# A pointer to a whole variable or its member, or a cast to a reference, can reach past the variable.
_POINTED_AT = re.compile(r"(?:[(),=]\s*&|&>\()(\w+)[.),;]")
_TABLE = re.compile(r"\bconst(?:expr)?\s[\w\s:]{0,80}?\b(\w+)\s*\[[^;=(){}]{0,80}[={]")
_SHARED = re.compile(r"of shared `(\w+)`")
_NEAR_NULL = re.compile(r"at 0x[0-9a-f]{1,6}, which is no \w+ address")


def may_hide_faults(binary: Binary) -> bool:
    """The compiler warns of one, or the source has something that the optimiser may treat as above.

    The debug build of a template library takes seconds, so with one the variable must also be an accumulator.
    """
    if len(binary.ptx) > _LARGEST_PTX:
        return False
    text = without_comments(binary.source)
    doubtful = set(_doubtful_variables(text, binary.ptx))
    doubtful |= {name for name in _POINTED_AT.findall(text) if not _is_still_shared(name, binary.ptx)}
    doubtful |= set(_TABLE.findall(text))
    if _LIBRARY.search(text):
        doubtful &= set(_UPDATED.findall(text))
    elif _NULL.search(text):
        return True
    return bool(doubtful) or any(map(_WARNINGS.search, binary.warnings))


def _doubtful_variables(text: str, ptx: str) -> Iterator[str]:
    for found in _DECLARATION.finditer(text):
        declarators, count = found[2], 1
        while count:
            declarators, count = _BRACKETED.subn("", declarators)
        for name, rest in re.findall(r"(?:^|,)[\s*]*(\w+)\s*([\[=]?)", declarators):
            if "__shared__" in found[1]:
                is_safe = _is_still_shared(name, ptx)
            else:
                is_assigned = re.match(_ASSIGNED_NEXT.format(name), found[2] + text[found.end(2) :][:500])
                is_safe = rest == "=" or bool(is_assigned or _GLOBAL.search(found[1]))
            if not is_safe:
                yield name


def _is_still_shared(name: str, ptx: str) -> bool:
    return bool(re.search(rf"\.shared\b[^;]*{name}(?:_\d+)?[\[;]", ptx))


def debug_steps(threads: int) -> int:
    return min(_STEPS, _THREAD_STEPS // threads)


def hidden_faults(findings: Sequence[Diagnostic], real: Binary, *, only_stores: bool) -> Iterator[Diagnostic]:
    """Other findings may be the debug build's own, such as a load that the optimiser moves into an `if`.

    `only_stores` is for a kernel whose real build has unset variables too. That run has judged what they
    decide, and the debug build branches where the real one selects.
    """
    has_unset = any(finding.rule == "uninitialized-read" for finding in findings)
    tables = (f"of `{name}`" for name in _TABLE.findall(without_comments(real.source)))
    variables = ("a local variable", *tables)
    for finding in findings:
        if finding.rule == "uninitialized-read":
            if not only_stores or any("uses the value in `st" in note.message for note in finding.notes):
                yield finding
        elif finding.rule == "out-of-bounds":
            is_null = _NEAR_NULL.search(finding.message) and not has_unset  # an unset pointer is 0 here
            if is_null or any(variable in finding.message for variable in variables):
                yield finding
        elif finding.rule == "data-race" and " reads" in finding.message:
            variable = _SHARED.search(finding.message)
            if variable and not _is_still_shared(variable[1], real.ptx):
                yield finding
