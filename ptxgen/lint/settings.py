"""What to check for and how to report it: options, and the `ptxgen.toml` or `[tool.ptxgen]` beneath them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from ptxgen.diagnostics import Severity
from ptxgen.errors import InputError, did_you_mean
from ptxgen.files import read_text
from ptxgen.lint.catalog import named_by, selected_by
from ptxgen.lint.patterns import Patterns
from ptxgen.ptx.targets import Target, Version

_LARGEST_FILE = 1 << 20
_IN_PYPROJECT = re.compile(r"^[ \t\[]*(?:tool\s*\.\s*)?[\"']?ptxgen[\"']?\s*[].=]", re.M)


@dataclass(frozen=True)
class Settings:
    """`select` is None for the default rules. Paths are absolute."""

    targets: tuple[Target, ...] = ()
    ptx_isa: Version | None = None
    defines: Mapping[str, str] = field(default_factory=dict)
    include_dirs: tuple[Path, ...] = ()
    select: frozenset[str] | None = None
    ignore: frozenset[str] = frozenset()
    severity: Mapping[str, Severity] = field(default_factory=dict)
    exclude: Patterns | None = None
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()
    baseline: Path | None = None

    @classmethod
    def of(cls, folder: Path, **values: object) -> Settings:
        """From values as users write them. Paths are relative to the folder, and None is no value."""
        given = {name: value for name, value in values.items() if value is not None}
        return cls(**{name: _read(name.replace("_", "-"), value, folder) for name, value in given.items()})

    def over(self, base: Settings) -> Settings:
        """These options on top of a file's settings. `select` replaces the file's `ignore` too."""
        return replace(
            base,
            targets=self.targets or base.targets,
            ptx_isa=self.ptx_isa or base.ptx_isa,
            defines={**base.defines, **self.defines},
            include_dirs=self.include_dirs + base.include_dirs,
            select=base.select if self.select is None else self.select,
            ignore=self.ignore | base.ignore if self.select is None else self.ignore,
            baseline=self.baseline or base.baseline,
        )

    def rules_for(self, path: Path) -> frozenset[str]:
        selected = selected_by(["default"]) if self.select is None else self.select
        waived = (rules for patterns, rules in self.per_file_ignores if patterns.verdict(path))
        return selected.difference(self.ignore, *waived)

    def excludes(self, path: Path, *, is_folder: bool = False) -> bool:
        return bool(self.exclude and self.exclude.verdict(path, is_folder=is_folder))


class SettingsFinder:
    """The settings of any folder: the options, over `config` or else the nearest file in its ancestors."""

    def __init__(self, options: Settings, config: Path | None = None) -> None:
        self._options = options
        self._chosen = None if config is None else options.over(_chosen_file(absolute(config)))
        self._by_folder: dict[Path, Settings] = {}

    def of_folder(self, folder: Path) -> Settings:
        if self._chosen:
            return self._chosen
        if folder not in self._by_folder:
            if own := _file_in(folder):
                self._by_folder[folder] = self._options.over(own)
            else:
                self._by_folder[folder] = (
                    self._options if folder == folder.parent else self.of_folder(folder.parent)
                )
        return self._by_folder[folder]


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without `..`, but with its links: a file has the settings of the tree that it was reached through."""
    return Path(os.path.normpath(Path(path).absolute()))


def _file_in(folder: Path) -> Settings | None:
    paths = (folder / name for name in ("ptxgen.toml", "pyproject.toml"))
    return next(filter(None, map(_load, filter(os.path.isfile, paths))), None)


def _chosen_file(path: Path) -> Settings:
    if settings := _load(path):
        return settings
    raise InputError("the file has no `[tool.ptxgen]` table", path=path)


def _load(path: Path) -> Settings | None:
    shared = path.name == "pyproject.toml"
    if shared and not _mentions_ptxgen(path):
        return None
    from ptxgen.toml import parse_toml  # deferred: linting one file has no time to spare

    text = read_text(path, limit=_LARGEST_FILE)
    data = parse_toml(text, path)
    tools = data.get("tool")
    table = tools.get("ptxgen") if isinstance(tools, dict) else None
    if table is None and shared:
        return None
    if table is None or (not shared and len(data) > 1):
        table = data
    key, fields = "ptxgen", {}
    try:
        for key, value in _table(table, "tool.ptxgen").items():
            fields[key.replace("-", "_")] = _read(key, value, path.parent)
    except InputError as error:
        raise InputError(error.message, path=path, line=_line_of(key, text), help=error.help) from None
    return Settings(**fields)


def _mentions_ptxgen(path: Path) -> bool:
    """Another tool's broken pyproject.toml is not ours to report."""
    try:
        return bool(_IN_PYPROJECT.search(path.read_text("utf-8-sig", "replace")))
    except OSError:
        return False


def _line_of(key: str, text: str) -> int | None:
    start = max(text.find("tool.ptxgen"), 0)
    match = re.compile(rf"(?:^[ \t]*|[.\[])[\"']?{re.escape(key)}[\"']?[ \t]*[=.\]]", re.M).search(
        text, start
    )
    return text.count("\n", 0, match.start()) + 1 if match else None


def _read(key: str, value: object, folder: Path) -> Any:
    if key not in _READERS:
        raise InputError(f"`{key}` is not a setting", help=did_you_mean(_SYNONYMS.get(key, key), _READERS))
    return _READERS[key](value, key, folder)


def _is_scalar(value: object) -> bool:
    """A number will do for a string: `targets = [80, 90]`, `ptx-isa = 8.8`."""
    return type(value) in (int, float) or isinstance(value, str | os.PathLike | Target | Version)


def _strings(value: object, key: str) -> list[str]:
    """One item needs no list around it."""
    items = value if isinstance(value, list | tuple | set) and not isinstance(value, Target) else [value]
    if not all(map(_is_scalar, items)):
        raise InputError(f"`{key}` must be a list of strings", help=f'write `{key} = ["...", "..."]`')
    return [str(item) for item in items]


def _string(value: object, key: str) -> str:
    if not _is_scalar(value):
        raise InputError(f"`{key}` must be a string", help=f'write `{key} = "..."`')
    return str(value)


def _words(value: object, key: str) -> list[str]:
    """Commas, semicolons and spaces part words, as in the lists of CMake and PyTorch."""
    return [word for item in _strings(value, key) for word in re.findall(r"[^,;\s]+", item)]


def _table(value: object, key: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise InputError(f"`{key}` must be a table", help=f"write `{key} = {{ name = value }}`")
    return value


def _patterns(lines: Iterable[str], folder: Path) -> Patterns:
    try:
        return Patterns(folder, (line.removeprefix(".") if line.startswith("./") else line for line in lines))
    except ValueError as error:
        raise InputError(f"bad pattern: {error}", help="patterns are written as in .gitignore") from None


def _defines(value: object, key: str, _: Path) -> dict[str, str]:
    if isinstance(value, Mapping):
        pairs = [(name, _string(int(v) if isinstance(v, bool) else v, name)) for name, v in value.items()]
    else:
        parts = (item.partition("=") for item in _strings(value, key))
        pairs = [(name, text if equals else "1") for name, equals, text in parts]
    for name, _text in pairs:
        if not name.isidentifier():
            raise InputError(f"`{name}` is not the name of a macro", help="write NAME or NAME=VALUE")
    return dict(pairs)


def _severities(value: object, key: str, _: Path) -> dict[str, object]:
    levels = get_args(Severity)
    chosen: dict[str, object] = {}
    # Groups come first, so that a rule's own entry wins.
    for word, level in sorted(_table(value, key).items(), key=lambda entry: -len(named_by([entry[0]]))):
        if level not in levels:
            raise InputError(f"`{level}` is not a severity", help=did_you_mean(str(level), levels))
        chosen |= dict.fromkeys(named_by([word]), level)
    return chosen


def _per_file_ignores(value: object, key: str, folder: Path) -> tuple[tuple[Patterns, frozenset[str]], ...]:
    entries = _table(value, key).items()
    return tuple((_patterns([glob], folder), named_by(_words(rules, f'"{glob}"'))) for glob, rules in entries)


_READERS: dict[str, Callable[[object, str, Path], object]] = {
    "targets": lambda value, key, _: tuple(dict.fromkeys(map(Target.parse, _words(value, key)))),
    "ptx-isa": lambda value, key, _: Version.parse(_string(value, key)),
    "defines": _defines,
    "include-dirs": lambda value, key, folder: tuple(
        absolute(folder / name) for name in _strings(value, key)
    ),
    "select": lambda value, key, _: selected_by(_words(value, key)),
    "ignore": lambda value, key, _: named_by(_words(value, key)),
    "severity": _severities,
    "exclude": lambda value, key, folder: _patterns(_strings(value, key), folder),
    "per-file-ignores": _per_file_ignores,
    "baseline": lambda value, key, folder: absolute(folder / _string(value, key)),
}
_SYNONYMS = {"arch": "targets"}
