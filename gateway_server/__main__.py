"""The `gateway-server` command."""

import gc
import sys


def main() -> None:
    # Most of the gateway's objects live long. By default the garbage collector would search them
    # all again and again as they pile up.
    gc.set_threshold(20_000)
    try:
        from ._cli import command
    except ModuleNotFoundError as error:
        sys.exit(f"The server needs {error.name}. Run: pip install 'cluster-gateway[server]'")
    gc.freeze()
    command(prog_name="gateway-server")


if __name__ == "__main__":
    main()
