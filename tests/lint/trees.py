"""Small source trees for the tests of the linter's outer parts."""

from pathlib import Path

from ptxgen.lint import lint_paths

ERROR = 'asm("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p));\n'  # missing-volatile
WARNING = 'asm volatile("fence.sc.gpu;");\n'  # missing-memory-clobber
CLEAN = 'asm volatile("fence.sc.gpu;" ::: "memory");\n'


def write(files):
    """Create the files, from text or bytes, under the current folder."""
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def rules_in(paths=".", **options):
    return [diagnostic.rule for diagnostic in lint_paths(paths, **options).diagnostics]
