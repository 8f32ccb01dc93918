"""Builds a `.cu` file into an executable, and the libraries that stand in for CUDA's. Both are cached."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ptxgen.binary import Types, no_types
from ptxgen.cuda import cache
from ptxgen.cuda.compiler import Source
from ptxgen.cuda.nvrtc import Output
from ptxgen.errors import InputError, UnavailableError
from ptxgen.files import stamp_of
from ptxgen.verify.inputs import nvcc, tools
from ptxgen.verify.inputs.debug_info import source_types

FLAGS_HELP = (
    "build it with `-cudart shared -lineinfo` and with PTX, as `-arch=sm_90a` gives; in CMake, set "
    "CMAKE_CUDA_RUNTIME_LIBRARY to Shared, and CMAKE_CUDA_ARCHITECTURES to a value without `-real`"
)
_STAND_IN = Path(__file__).with_name("stand_in.cpp")
_CORE = "ptxgen-runtime.so"
_BUILD_SECONDS = 3600
_LIBRARY = re.compile(
    r"lib(?:cuda(?:rt)?|cu(?:blas|dnn|fft|file|rand|solver|sparse|tensor)\w*|nccl|npp\w+|nvjpeg)\.so"
)
_FUNCTION = re.compile(
    r"^\s*U ((?:__cuda|cuda|cu|cu(?:blas|dnn|fft|rand|solver|sparse|tensor)|nccl|npp[is]?|nvjpeg)[A-Z]\w*)",
    re.M,
)
_OWN_FUNCTIONS = {"__cudaUnregisterFatBinary"}


@dataclass(frozen=True)
class Executable:
    """`renamed` gives the user's folders for those that the build saw."""

    path: Path
    name: str
    source: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    types: Callable[[], Types | None] = no_types


def build(source: Source, covered: Collection[str], folder: Path) -> Executable:
    """The executable lies in `folder`. Raises `CompileError` for a fault in the source."""
    compiler, executable = _tool("nvcc"), folder / "program"
    types = source_types(partial(nvcc.compile_with_nvcc, compiler), source)
    words, links = nvcc.stage(source, folder)
    virtual = str(source.target).replace("sm_", "compute_")
    command = [
        compiler,
        *nvcc.OPTIONS,
        f"-gencode=arch={virtual},code={virtual}",
        "-Xcompiler=-g1",
        *words[1:],
    ]
    key = nvcc.fingerprint(command, folder)
    entry = cache.entry_for("program", key, source.text, list(links.values()), str(Path.cwd()))
    # The fingerprint has only the headers that device code sees, so the build lists the others.
    if key and (stored := cache.load(entry)):
        headers, stamp, old_links = json.loads(stored.log)
        if stamp_of(headers) == stamp:
            executable.write_bytes(stored.cubin)
            executable.chmod(0o700)
            return Executable(executable, source.name, source.text, old_links, types)
    compiled, listed = folder / "program.o", folder / "program.d"
    succeeded, log = tools.run([*command, "-c", "-o", compiled, "-MD", "-MF", listed], _BUILD_SECONDS)
    if not succeeded:
        raise nvcc.failure(source.name, nvcc.renamed(log, links))
    core = stand_ins([*covered, *_functions(compiled)], (), folder)[0]
    succeeded, log = tools.run([_tool("g++"), compiled, core, "-pthread", "-ldl", "-o", executable])
    if not succeeded:
        missing = re.findall(r"undefined reference to [`'](.*)'", log)
        if "main" in missing:
            raise InputError(
                "the file has no `main`", path=source.name, help="`ptxgen verify` takes a kernel"
            )
        message = f"nothing defines `{missing[0]}`" if missing else f"it cannot be linked: {log.strip()}"
        raise InputError(message, path=source.name, help=f"for a program of several files, {FLAGS_HELP}")
    paths = (word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |[^\s\\])+", listed.read_text("latin1")))
    headers = [header for path in paths if str(folder) not in (header := nvcc.renamed(path, links))]
    if key:
        record = json.dumps([headers, stamp_of(headers), links])
        cache.store(entry, Output(True, record, "", executable.read_bytes()))
    return Executable(executable, source.name, source.text, links, types)


def libraries_for(executable: Executable, covered: Collection[str], folder: Path) -> list[Path]:
    """What to preload, so that every call of the program and of its own libraries comes to ptxgen."""
    listing = tools.run([_tool("ldd"), executable.path])[1] if not executable.source else ""
    needed = dict(re.findall(r"^\s*(\S+) => (not found|.*(?= \())", listing, re.M))
    replaced = {name for name in needed if _LIBRARY.match(name)}
    if not executable.source and not any(name.startswith("libcudart") for name in replaced):
        raise InputError(
            "this program does not use the shared CUDA runtime", path=executable.name, help=FLAGS_HELP
        )
    own = {name: path for name, path in needed.items() if name not in replaced}
    if missing := [name for name, path in own.items() if path == "not found"]:
        raise InputError(
            f"its library {missing[0]} is not found", path=executable.name, help="set LD_LIBRARY_PATH"
        )
    functions = _functions("-D", executable.path, *own.values())
    return stand_ins([*covered, *functions], {*replaced, "libcuda.so.1"}, folder)


def stand_ins(functions: Iterable[str], libraries: Iterable[str], folder: Path) -> list[Path]:
    """One library with all the functions, and an empty one under the name and version of each of CUDA's."""
    forwards = "".join(f"FORWARD({name})\n" for name in sorted({*functions} - _OWN_FUNCTIONS))
    core = _library(folder / _CORE, _CORE, _STAND_IN.read_text() + forwards, ["-pthread", "-ldl"])

    def empty(name: str) -> Path:
        script = folder / "versions"
        script.write_text(f"{name} {{}};")
        options: Sequence[str | Path] = ["-Xlinker", f"--version-script={script}", "-Wl,--no-as-needed", core]
        return _library(folder / f"ptxgen-{name}", name, "", options)

    return [core, *map(empty, sorted(libraries))]


def _library(path: Path, name: str, text: str, options: Sequence[str | Path]) -> Path:
    compiler, source = _tool("g++"), path.with_name("library.cpp")
    entry = cache.entry_for("stand-in", name, text, stamp_of([compiler]))
    if stored := cache.load(entry):
        path.write_bytes(stored.cubin)
        return path
    source.write_text(text)
    succeeded, log = tools.run(
        [compiler, "-shared", "-fPIC", f"-Wl,-soname,{name}", source, *options, "-o", path]
    )
    if not succeeded:
        raise UnavailableError(f"g++ cannot build the stand-in for the CUDA runtime: {log.strip()}")
    cache.store(entry, Output(True, "", "", path.read_bytes()))
    return path


def _functions(*words: str | Path) -> list[str]:
    """Those of CUDA and its libraries that the files call."""
    return _FUNCTION.findall(tools.run([_tool("nm"), "--undefined-only", *words])[1])


def _tool(name: str) -> str:
    if not (path := tools.find(name)):
        help = "`pip install 'ptxgen[exec]'` brings nvcc" if name == "nvcc" else "install g++ and binutils"
        raise UnavailableError(f"`ptxgen exec` needs {name}, which was not found", help=help)
    return path
