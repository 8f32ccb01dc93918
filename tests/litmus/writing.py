"""Short ways to write a litmus test."""

import itertools

from ptxgen.litmus import parse_litmus

SAME_BLOCK = ["cta 0,gpu 0"] * 8


def text(*threads, final, state="", places=None):
    """Each thread is its instructions with `;` between them. By default each has a block of its own."""
    places = places or [f"cta {index},gpu 0" for index in range(len(threads))]
    rows = [[f"P{index}@{places[index]}" for index in range(len(threads))]]
    rows += itertools.zip_longest(*(thread.split(";") for thread in threads), fillvalue="")
    return "\n".join(["PTX test", f"{{{state}}}", *(" | ".join(row) + " ;" for row in rows), final])


def litmus(*threads, **parts):
    return parse_litmus(text(*threads, **parts))
