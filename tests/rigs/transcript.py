"""Follows a page of the manual as its reader would, and compares each output with the page.

A `python` block whose first line is `# NAME.py` is saved under that name. In a `console` block,
each line that starts with `$ ` is run, and `^C` interrupts the gateway. Other blocks are left out.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess

import psutil

from .gateway_process import BIN, member_processes
from .waiting import free_port, until

_PAGE_HOME = "/home/alice"
_PAGE_ADDRESS = "127.0.0.1:8000"
_CLUSTER_NAME = r"\b[0-9a-f]{16}\b"
_VARYING = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "<time>",
    r"\b[0-9a-f]{32}\b": "<secret>",
    _CLUSTER_NAME: "<cluster>",
    r"\b\d+[sm]\b": "<age>",
    r" +": " ",  # The width of a table's columns follows from the values above.
}


class Reader:
    """The user alice, with a home directory and a port of her own."""

    def __init__(self, home):
        self._home, self._address = home, f"127.0.0.1:{free_port()}"
        self._log_file = home / "gateway.log"
        self._gateway = None
        self._real_names = {}
        self._environment = os.environ | {
            "HOME": str(home),
            "LOGNAME": "alice",
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }
        del self._environment["CLUSTER_GATEWAY_STATE_DIR"]

    def follow(self, page):
        """Return how many commands were run."""
        commands = 0
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.S | re.M):
            if language == "python" and (name := re.match(r"# (\w+\.py)\n", block)):
                (self._home / name[1]).write_text(block.replace(_PAGE_ADDRESS, self._address))
            elif language == "console":
                for step in re.split(r"^(?=\$ |\^C)", block, flags=re.M)[1:]:
                    command, _, shown = step.partition("\n")
                    self._check(command.removeprefix("$ "), shown)
                    commands += 1
        return commands

    def close(self):
        if self._gateway and self._gateway.poll() is None:
            self._interrupt_gateway()
        for process in member_processes(self._home):
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _check(self, command, shown):
        printed = self._run(command, shown)
        printed = printed.replace(str(self._home), _PAGE_HOME).replace(self._address, _PAGE_ADDRESS)
        assert _comparable(printed) == _comparable(shown), f"$ {command}\n{printed}"
        names = re.findall(_CLUSTER_NAME, shown), re.findall(_CLUSTER_NAME, printed)
        self._real_names.update(zip(*names, strict=True))

    def _run(self, command, shown):
        words = [self._real_names.get(word, word) for word in shlex.split(command)]
        if words == ["^C"]:
            # The log has grown with every step, and the page shows only its end.
            return "\n".join(self._interrupt_gateway().splitlines()[-len(shown.splitlines()) :])
        if words[0] == "export":
            self._environment.update(word.split("=", 1) for word in words[1:])
            return ""
        if words[0] == "gateway-server" and "check-config" not in words:
            return self._start_gateway(words)
        process = self._start(words, subprocess.PIPE)
        try:
            printed = process.communicate(timeout=120)[0].decode()
        finally:
            process.kill()
        assert bool(process.returncode) == ("Error:" in shown), f"$ {command}\n{printed}"
        return printed

    def _start_gateway(self, words):
        with self._log_file.open("wb") as log:
            self._gateway = self._start([*words, "--set", f"Proxy.address={self._address}"], log)
        until(
            lambda: "is ready at" in self._log_file.read_text() or self._gateway.poll() is not None,
            60,
        )
        return self._log_file.read_text()

    def _interrupt_gateway(self):
        self._gateway.send_signal(signal.SIGINT)
        try:
            self._gateway.wait(120)
        finally:
            self._gateway.kill()
        return self._log_file.read_text()

    def _start(self, words, output):
        return subprocess.Popen(
            words,
            cwd=self._home,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _comparable(text):
    for pattern, placeholder in _VARYING.items():
        text = re.sub(pattern, placeholder, text)
    return [line.rstrip() for line in text.splitlines()]
