"""Makes a program of one of our modules, for a machine that does not have this package."""

import importlib.util
import re
from pathlib import Path

_RELATIVE_IMPORT = re.compile(r"^from (\.+[\w.]+) import ", re.MULTILINE)

_LOADER = """\
import sys, types
for name, source in {sources!a}.items():
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = name.rpartition(".")[0]
    exec(compile(source, name, "exec"), vars(module))
main = module.main
"""


def standalone(module: str) -> str:
    """Return source, in ASCII, that defines the named module's `main`. The caller appends a call.

    The module may import the standard library, and ours as `from .module import name`.
    """
    return _LOADER.format(sources=_with_imports(module))


def _with_imports(module: str) -> dict[str, str]:
    """Return sources by module name, each after those that it imports."""
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    source = Path(spec.origin).read_text()
    sources: dict[str, str] = {}
    for imported in _RELATIVE_IMPORT.findall(source):
        sources |= _with_imports(importlib.util.resolve_name(imported, spec.parent))
    return sources | {module: source}
