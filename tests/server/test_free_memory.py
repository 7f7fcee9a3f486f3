import platform
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, psutil
from gateway_server._app.free_memory import return_free_memory

blocks = [b"x" * 50_000 for _ in range(2000)]
blocks = blocks[19::20]
before = psutil.Process().memory_info().rss
asyncio.run(return_free_memory())
print((before - psutil.Process().memory_info().rss) >> 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc needs to be told.")
def test_what_is_freed_between_live_blocks_goes_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM])) > 50
