"""Rewrites source so that a variable which is declared in a loop has no value at the start of each round.

PTX has no scopes, so the register of `float v;` keeps what the last round left there. In a debug build, the
result of a function that returns an unset variable has no value at any call.
"""

import re

_NUMBER = r"(?:(?:unsigned|signed|long|short|int|char|float|double|bool|size_t|u?int\d+_t)[ \t]+)+"
_NAME = r"\w+(?:\[[^\]\n]+\])?"
_REACH = 4000  # how many characters after a declaration are searched for the variable's first use
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*\#(?:\\\n|[^\n])*"""
    rf"|\b(?P<type>{_NUMBER})(?P<names>{_NAME}(?:[ \t]*,[ \t]*{_NAME})*)[ \t]*;|(?P<mark>\w+|\S)",
    re.S | re.M,
)


def with_loop_variables_unset(text: str) -> str:
    """Only numbers and arrays of them, in statements that give none a value. Lines keep their numbers."""
    in_loop, head, parentheses = [False], list[str](), 0  # `head` is the statement so far

    def rewritten(token: re.Match[str]) -> str:
        nonlocal parentheses
        mark, is_first = token["mark"], not head
        parentheses += (mark == "(") - (mark == ")")
        if mark == "{":
            is_type = not {"struct", "class", "union"}.isdisjoint(head)
            in_loop.append(not is_type and (in_loop[-1] or not {"for", "while", "do"}.isdisjoint(head)))
        elif mark == "}" and len(in_loop) > 1:
            in_loop.pop()
        if token["type"] or mark in ("{", "}") or (mark == ";" and not parentheses):
            head.clear()
        elif mark:
            head.append(mark)
        if not (token["type"] and is_first and in_loop[-1]):
            return token[0]
        unset = f"[] {{ {token['type']}unset; return unset; }}();"
        return token[0] + "".join(
            f" for (auto& ptxgen_element : {name}) ptxgen_element = {unset}" if size else f" {name} = {unset}"
            for name, size in re.findall(r"(\w+)(\[[^\]]+\])?", token["names"])
            if _is_set_under_condition(name, text[token.end() : token.end() + _REACH])
        )

    return _TOKEN.sub(rewritten, text)


def _is_set_under_condition(name: str, following: str) -> bool:
    """Any other variable is set in all rounds alike, and following its bits would only slow the run."""
    before_first_use = re.split(rf"\b{name}\b", following, maxsplit=1)[0]
    return bool(re.search(r"\b(?:if|switch)\b", before_first_use))
