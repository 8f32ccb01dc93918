import struct

import pytest

from ptxgen.sim.values import format_printf


@pytest.mark.parametrize(
    ("template", "layout", "arguments", "expected"),
    [
        ("%d %u %#x 100%%", "iii", (-1, -1, 255), "-1 4294967295 0xff 100%"),
        ("%d %lld %c", "iqi", (1, -(2**40), 65), "1 -1099511627776 A"),
        ("%hhd %hu %#o", "iii", (255, -1, 8), "-1 65535 010"),
        (
            "[%-6.2f] [%e] [%g] [%a]",
            "dddd",
            (1.5, 1.5, 1e20, 3.0),
            "[1.50  ] [1.500000e+00] [1e+20] [0x1.8p+1]",
        ),
        ("[%*d] [%.*s]", "iiiQ", (-4, 7, 2, 16), "[7   ] [te]"),
        ("%s %p %p", "QQQ", (0, 0, 4096), "(null) (nil) 0x1000"),
        ("%y stays", "", (), "%y stays"),
    ],
)
def test_formats_as_c_does(template, layout, arguments, expected):
    buffer = struct.pack(layout, *arguments)
    assert (
        format_printf(template, lambda at, size: buffer[at : at + size], lambda at, _: {16: "text"}[at])
        == expected
    )
