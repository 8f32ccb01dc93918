"""Names that are safe in generated C++ and as file names."""

from __future__ import annotations

import re

LONGEST_NAME = 120

_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
    unsigned using virtual void volatile wchar_t while xor xor_eq main std cuda linux unix NULL assert
    size_t ptrdiff_t dim3 half threadIdx blockIdx blockDim gridDim warpSize WARP_SZ clock clock64 printf
    malloc free memcpy memset exit time
    """.split()  # noqa: SIM905
)
# An `extern "C"` kernel cannot share its name with a function of CUDA's built-in C library.
_LIBRARY = re.compile(
    r"(?:a?(?:sin|cos|tan)h?|atan2|sincos|(?:sin|cos)pi|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|r?sqrt|r?cbrt|pow"
    r"|r?hypot|r?norm|normcdf|erfc?x?|erfc?inv|[lt]gamma|f?abs|f?m(?:in|ax)|fma|fmod|fdim|floor|ceil|trunc"
    r"|l{0,2}round|l{0,2}rint|nan|modf|frexp|ldexp|remainder|copysign|[jy][01n])f?"
    r"|u?(?:char|short|int|long|longlong)[1-4]|(?:float|double)[1-4]|u?int(?:8|16|32|64)_t"
)


def identifier(name: str) -> str:
    """A pydantic validator: the name itself, or a `ValueError` that says what is wrong with it."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} is not a C identifier: use a letter, then letters, digits and `_`")
    if len(name) > LONGEST_NAME:
        raise ValueError(f"the name is longer than {LONGEST_NAME} characters: shorten it")
    if name in _RESERVED:
        raise ValueError(f"`{name}` is reserved in CUDA C++: choose another name")
    return name


def global_name(name: str) -> str:
    """As `identifier`, for a name at file scope."""
    if _LIBRARY.fullmatch(identifier(name)):
        raise ValueError(f"CUDA already declares `{name}`: choose another name, such as `{name}_kernel`")
    return name
