"""Makes a program of one of our modules, for a machine that does not have this package."""

from pathlib import Path
from types import ModuleType

from . import _log_file


def standalone(module: ModuleType) -> str:
    """Its source, which may import from `.._log_file` and the standard library."""
    program = _source(module).replace("from .._log_file import", "from _log_file import")
    return (
        "import sys, types\n"
        "sys.modules['_log_file'] = types.ModuleType('_log_file')\n"
        f"exec({_source(_log_file)!a}, vars(sys.modules['_log_file']))\n"
        f"exec({program!a})\n"
    )


def _source(module: ModuleType) -> str:
    return Path(str(module.__file__)).read_text()
