"""The output folder. Its manifest records what ptxgen wrote there, and nothing else is ever replaced."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ptxgen.errors import InputError
from ptxgen.files import read_text

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
_LARGEST_MANIFEST = 1 << 26


def with_manifest(files: Mapping[str, bytes], kernels: Sequence[Mapping[str, Any]]) -> dict[str, bytes]:
    manifest = {
        "generator": "ptxgen",
        "version": MANIFEST_VERSION,
        "kernels": kernels,
        "files": {name: _digest(name, files[name]) for name in sorted(files)},
    }
    return {**files, MANIFEST: (json.dumps(manifest, indent=2) + "\n").encode()}


def differences(folder: Path, files: Mapping[str, bytes]) -> dict[str, str]:
    """Each file that writing would change, and whether it is `missing`, `stale` or `obsolete`."""
    found = {}
    for name, data in files.items():
        if (present := _digest_on_disk(folder / name)) != _digest(name, data):
            found[name] = "stale" if present else "missing"
    obsolete = (name for name in _recorded(folder) if name not in files and os.path.lexists(folder / name))
    return found | dict.fromkeys(obsolete, "obsolete")


def write(folder: Path, files: Mapping[str, bytes]) -> dict[str, str]:
    """Bring the folder up to date, and return the differences. Files that are current keep their times."""
    changes, recorded = differences(folder, files), _recorded(folder)
    for name, state in changes.items():
        if state != "missing" and name != MANIFEST and _digest_on_disk(folder / name) != recorded.get(name):
            why = "was edited after ptxgen wrote it" if name in recorded else "was not written by ptxgen"
            raise InputError(f"this file {why}", path=folder / name, help="move it away, or use another -o")
    try:
        _replace(folder, {name: files.get(name) for name in changes})
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", path=folder, help="use another -o") from None
    return changes


def _replace(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Write everything aside first, so that a full disk leaves the folder as it was."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ptxgen", dir=folder) as scratch:
        for name, data in files.items():
            if data is not None:
                Path(scratch, name).write_bytes(data)
        for name in sorted(files, key=lambda name: name == MANIFEST):
            if files[name] is None:
                (folder / name).unlink(missing_ok=True)
            else:
                with contextlib.suppress(FileNotFoundError):
                    Path(scratch, name).chmod((folder / name).stat().st_mode)
                Path(scratch, name).replace(folder / name)


def _recorded(folder: Path) -> dict[str, str]:
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return {}
    try:
        manifest = json.loads(read_text(path, limit=_LARGEST_MANIFEST))
        ours, newer = manifest["generator"] == "ptxgen", manifest["version"] > MANIFEST_VERSION
        files = {name: str(digest) for name, digest in manifest["files"].items() if Path(name).name == name}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        ours = False
    if not ours:
        raise InputError(
            "this file was not written by ptxgen", path=path, help="move it away, or use another -o"
        )
    if newer:
        raise InputError("a later ptxgen wrote this manifest", path=path, help="upgrade ptxgen")
    return files


def _digest_on_disk(path: Path) -> str | None:
    try:
        return _digest(path.name, path.read_bytes())
    except OSError:
        return "unreadable" if os.path.lexists(path) else None


def _digest(name: str, data: bytes) -> str:
    """Text counts as the same after git has changed its line ends."""
    return hashlib.sha256(data if name.endswith(".cubin") else data.replace(b"\r\n", b"\n")).hexdigest()
