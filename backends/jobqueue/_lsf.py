import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from traitlets import Bool, Type, Unicode, default

from gateway_server.backends import ClusterConfig, Role, State

from ._arrays import ArrayForm, in_ranges
from ._backend import JobQueueBackend
from ._cluster_config import JobQueueClusterConfig
from ._directives import Directives, options_in
from ._jobs import Job, JobRequest, quoted
from ._submit_host import SubmitHost

_STATES = dict.fromkeys(("RUN", "USUSP", "SSUSP", "UNKWN"), State.RUNNING)
_STATES |= dict.fromkeys(("DONE", "EXIT", "ZOMBI"), State.EXITED)
_FIELDS = "jobid user stat first_host time_left job_name exit_reason pend_reason"


class _LSFDirectives(Directives):
    rivals: ClassVar = {"-r": ["-rn"], "-nnodes": ["-n", "-R span"]}

    def names(self, line: str) -> set[str]:
        """LSF merges all `-R`, so only a span, or a reservation of memory, replaces another."""
        names = set()
        for flag, value in options_in(re.sub(r"""-R(?=["'])""", "-R ", line)):
            if flag != "-R" or not value:
                names.add(flag)
                continue
            if re.search(r"\bspan\b", value):
                names.add("-R span")
            if re.search(r"\brusage($|\s*\[[^]]*\bmem\b)", value):
                names.add("-R rusage")
        return names


def _array_header(options: list[str], numbers: Sequence[int]) -> list[str]:
    indices = in_ranges(numbers)
    return [re.sub(r"^-J (cg-\S+)$", rf'-J "\1[{indices}]"', option) for option in options]


def _elements(job: Job) -> Iterator[tuple[int, Job]]:
    """Each has a row with the array's id, and with its index after the array's name."""
    for index in re.findall(r"\[(\d+)\]$", job.name):
        yield int(index), replace(job, id=f"{job.id}[{index}]")


class LSFClusterConfig(JobQueueClusterConfig):
    """`ClusterConfig` for IBM Spectrum LSF."""

    project = Unicode(help="Another name for `account`.").tag(config=True)
    reserves_memory_per_core = Bool(
        False, help="Set this if your LSF multiplies `rusage[mem]` by a job's cores."
    ).tag(config=True, admin_only=True)

    @default("account")
    def _default_account(self) -> str:
        return self.project

    def job_settings(self, role: Role) -> dict[str, Any]:
        return super().job_settings(role) | {"per_core": self.reserves_memory_per_core}


class LSFBackend(JobQueueBackend):
    """Runs members as jobs of LSF 10.1 or later."""

    kind = "lsf"
    directive = "#BSUB"
    reads_script_from_stdin = True
    default_commands = "bsub", "bkill", "bjobs"

    cluster_config_class = Type(LSFClusterConfig, klass=ClusterConfig).tag(config=True)

    _directives = _LSFDirectives()
    _array_form = ArrayForm(_array_header, "LSB_JOBINDEX", "%I", _elements)
    _site_variables = r"(LSF|EGO)_\w*(DIR|TOP)|LSB_NTRIES"

    def header(self, job: JobRequest) -> list[str]:
        reserved = math.ceil(job.memory / (job.cores if job.settings["per_core"] else 1))
        options = {
            "-J": job.name,
            "-o": job.output,
            "-n": job.cores,
            # Sizes have units, since the unit of a bare number depends on the site.
            "-M": f"{job.memory}MB",
            "-gpu": job.gpus and f"num={job.gpus}/host:j_exclusive=yes",
            "-W": job.minutes,
            "-q": job.settings["queue"],
            "-P": job.settings["account"],
        }
        names = {"-q": "queue", "-P": "project"}
        given = (
            f"{o} {quoted(names.get(o, o), str(value))}" for o, value in options.items() if value
        )
        return [*given, '-R "span[hosts=1]"', f'-R "rusage[mem={reserved}MB]"', "-rn"]

    def parse_job_id(self, output: str) -> str | None:
        found = re.findall(r"Job <(\d+)> is submitted", output)
        return found[-1] if found else None

    def status_arguments(self, name_suffix: str) -> list[str]:
        # Asked for a name that no job has, bjobs fails just as when LSF does not answer.
        return ["-a", "-u", "all", "-noheader", "-o", f"{_FIELDS} delimiter='|'"]

    def parse_jobs(self, output: str) -> Iterator[Job]:
        for line in output.splitlines():
            if len(fields := ["" if f == "-" else f for f in line.strip().split("|", 7)]) < 8:
                continue
            number, user, word, host, left, name, exit_reason, pend_reason = fields
            state = _STATES.get(word, State.PENDING)
            reason = exit_reason if state is State.EXITED else pend_reason.rstrip("; ")
            clock = re.fullmatch(r"(\d+):(\d+) L", left)  # E would mark an estimate.
            seconds = (int(clock[1]) * 60 + int(clock[2])) * 60 if clock else None
            yield Job(number, name, user, state, reason, host or None, seconds)

    def _environment(self, host: SubmitHost) -> dict[str, str]:
        # Otherwise LSF's programs try for ever while it is away or full, and never say why.
        return {"LSB_NTRIES": "1"} | super()._environment(host)
