"""The Unix account that a member runs as."""

import os
import pwd
from dataclasses import dataclass

from gateway_server.backends import PermanentError

# `nobody`, and what service managers hand out, lie from here up to 65535.
_RESERVED_UIDS = range(60001, 65536)


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str
    shell: str

    @classmethod
    def of(cls, name: str, minimum_uid: int) -> "Account":
        """Look up an account that may run members. This may block on a directory service."""
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            message = f"There is no Unix account {name!r} on the gateway's machine."
            raise PermanentError(message, "no_account") from None
        if entry.pw_uid < minimum_uid or entry.pw_uid in _RESERVED_UIDS:
            raise PermanentError(
                f"{name!r} is a system account and cannot run clusters.", "no_account"
            )
        if entry.pw_name != name:  # A directory service may ignore letter case. Owners do not.
            raise PermanentError(f"Log in as {entry.pw_name!r}, not {name!r}.", "no_account")
        groups = os.getgrouplist(name, entry.pw_gid)
        return cls(name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir, entry.pw_shell)

    @property
    def environment(self) -> dict[str, str]:
        return {"USER": self.name, "LOGNAME": self.name, "HOME": self.home, "SHELL": self.shell}
