"""The admin's config file: read, checked, and turned into what the gateway runs on."""

from .blob_storage import BlobStorage
from .loading import load_site, read_config
from .reloading import RIGHTS, Reloaded, reloaded
from .sections import Address, DaskGateway, Proxy
from .site import Site, build_site

__all__ = [
    "RIGHTS",
    "Address",
    "BlobStorage",
    "DaskGateway",
    "Proxy",
    "Reloaded",
    "Site",
    "build_site",
    "load_site",
    "read_config",
    "reloaded",
]
