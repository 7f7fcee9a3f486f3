"""The version of this package."""


def client_version() -> str:
    # This module is slow to import, and most programs never ask for the version.
    from importlib.metadata import version

    return version("cluster-gateway")
