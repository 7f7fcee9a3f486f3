"""`Reason`, which both reports and errors carry."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Reason:
    """Why a cluster, a worker or a job ended, or why a worker failed to start.

    `str(reason)` gives the message, followed by the last output if there is any.

    Attributes:
        code: A fixed word for programs to test, such as `idle_timeout` or `program_failed`.
        message: A sentence for people.
        failure: Whether something went wrong, as opposed to an orderly stop.
        member: The name of the scheduler or worker that caused it, if one did.
        exit_status: That member's exit status, if it is known. A signal gives a negative one.
        log_tail: That member's last output. It is given for failures, but not in lists.
    """

    code: str
    message: str
    failure: bool
    member: str | None
    exit_status: int | None
    log_tail: str | None

    def __str__(self) -> str:
        if not self.log_tail:
            return self.message
        return f"{self.message}\nIts last output:\n{self.log_tail.rstrip()}"


# Pickles of reports and errors name this module, and the first release knows no other.
Reason.__module__ = "gateway_client._reports"
