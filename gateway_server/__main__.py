"""The `gateway-server` command."""

import gc
import sys


def main() -> None:
    # Most objects here last. By default they would all be searched again and again as they pile up.
    gc.set_threshold(20_000)
    try:
        from ._cli import command
    except ModuleNotFoundError as error:
        sys.exit(f"The server needs {error.name}. Run: pip install 'cluster-gateway[server]'")
    gc.freeze()
    command(prog_name="gateway-server")


if __name__ == "__main__":
    main()
