"""Bulk bytes: how they are cut into chunks and encrypted, and where the chunks are kept.

This package knows nothing of owners or records. `_registry.blobs` has that part.
"""

from .chunks import CHUNK_SIZE, ChunkCipher, ChunkStore, in_chunks
from .directory import DirectoryStore
from .s3 import S3Store
from .spool import Spool, SpooledFile

__all__ = [
    "CHUNK_SIZE",
    "ChunkCipher",
    "ChunkStore",
    "DirectoryStore",
    "S3Store",
    "Spool",
    "SpooledFile",
    "in_chunks",
]
