import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from traitlets import Type, Unicode, default

from gateway_server.backends import ClusterConfig, Member, Role, State

from ._arrays import ArrayForm, from_ranges, in_ranges
from ._backend import JobQueueBackend
from ._cluster_config import JobQueueClusterConfig
from ._commands import accepted
from ._directives import Directives, posix_options_in
from ._jobs import Job, JobRequest, clock_seconds, quoted
from ._listing import Listing, job_name
from ._submit_host import SubmitHost

# A state that is not named here is one of waiting.
_RUNNING = {"RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "STAGE_OUT", "RESIZING"}
_ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "PREEMPTED"}
_ENDED |= {"NODE_FAIL", "BOOT_FAIL", "DEADLINE"}
# A job's name can hold a line break. Cut to 64 characters, it cannot hold this too, and fake a row.
_ROW = "=" * 64
_LONG_NAMES = {
    "-A": "--account",
    "-c": "--cpus-per-task",
    "-G": "--gpus",
    "-J": "--job-name",
    "-M": "--clusters",
    "--cluster": "--clusters",
    "-N": "--nodes",
    "-n": "--ntasks",
    "-o": "--output",
    "-p": "--partition",
    "-q": "--qos",
    "-t": "--time",
}


def _options(line: str) -> Iterator[tuple[str, str]]:
    return ((_LONG_NAMES.get(flag, flag), value) for flag, value in posix_options_in(line))


class _SlurmDirectives(Directives):
    rivals: ClassVar = {
        "--mem-per-cpu": ["--mem"],
        "--mem-per-gpu": ["--mem"],
        "--cpus-per-gpu": ["--cpus-per-task"],
        "--requeue": ["--no-requeue"],
        **{f"--gpus{per}": ["--gres gpu"] for per in ("", "-per-node", "-per-socket", "-per-task")},
    }

    def names(self, line: str) -> set[str]:
        names = set()
        for flag, value in _options(line):
            if flag == "--gres" and value:
                names |= {f"--gres {part.partition(':')[0]}" for part in value.split(",")}
            else:
                names.add(flag)
        return names

    def join(self, job: JobRequest, own: Sequence[str]) -> list[str]:
        """Slurm reads only the last `--gres`, so the admin's scratch disk would cost the GPUs."""
        lines = super().join(job, own)
        lists = [value for line in lines for flag, value in _options(line) if flag == "--gres"]
        if len(lists) > 1 and any(line in own for line in lines if line.startswith("--gres=")):
            lines.append(f"--gres={quoted('--gres', f'{lists[0]},{lists[-1]}')}")
        return lines


def _elements(job: Job) -> Iterator[tuple[int, Job]]:
    """Those that wait share a row, with an id such as `12_[3-5,8%2]`, where 2 may run at once."""
    array, _, indices = job.id.partition("_")
    for index in from_ranges(indices.partition("%")[0]):
        yield index, replace(job, id=f"{array}_{index}")


class SlurmClusterConfig(JobQueueClusterConfig):
    """`ClusterConfig` for Slurm."""

    partition = Unicode(help="Another name for `queue`.").tag(config=True)
    qos = Unicode(help="The quality of service.").tag(config=True)
    gpu_type = Unicode(help="The type of GPU, such as `a100`. By default any.").tag(config=True)

    @default("queue")
    def _default_queue(self) -> str:
        return self.partition

    def job_settings(self, role: Role) -> dict[str, Any]:
        more = {"qos": self.qos.strip(), "gpu_type": self.gpu_type.strip()}
        return super().job_settings(role) | more


class SlurmBackend(JobQueueBackend):
    """Runs members as Slurm jobs."""

    kind = "slurm"
    directive = "#SBATCH"
    trial_option = "--test-only"
    default_commands = "sbatch", "scancel", "squeue"

    cluster_config_class = Type(SlurmClusterConfig, klass=ClusterConfig).tag(config=True)

    _directives = _SlurmDirectives()
    _array_form = ArrayForm(
        lambda options, numbers: [*options, f"--array={in_ranges(numbers)}"],
        "SLURM_ARRAY_TASK_ID",
        "%a",
        _elements,
    )
    _site_variables = "SLURM_(CONF|CONF_SERVER|CLUSTERS)"
    # sbatch's variables overrule the script.
    _personal_variables = "SQUEUE_.*|SCANCEL_.*|SBATCH_(JOB_NAME|OUTPUT|CLUSTERS|ARRAY_INX|WAIT)"

    def header(self, job: JobRequest) -> list[str]:
        chosen = job.settings
        options = {
            "job-name": job.name,
            "output": job.output,
            "nodes": 1,
            "ntasks": 1,
            "cpus-per-task": job.cores,
            "mem": f"{job.memory}M",
            "gres": job.gpus and ":".join(filter(None, ["gpu", chosen["gpu_type"], str(job.gpus)])),
            "time": job.minutes,
            "partition": chosen["queue"],
            "account": chosen["account"],
            "qos": chosen["qos"],
        }
        given = (f"--{name}={quoted(name, str(value))}" for name, value in options.items() if value)
        return [*given, "--no-requeue"]

    def parse_job_id(self, output: str) -> str | None:
        found = re.findall(
            r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?\s*$", output, re.M
        )
        return found[-1] if found else None

    def status_arguments(self, name_suffix: str) -> list[str]:
        # In a federation, only the cluster that runs a job knows its state. --sibling lists each.
        everything = ["--all", "--states=all", "--sibling"]
        return ["--noheader", *everything, f"--format={_ROW}%i|%u|%T|%B|%L|%64j|%r"]

    def parse_jobs(self, output: str) -> Iterator[Job]:
        for line in output.splitlines():
            if not line.startswith(_ROW) or len(fields := line[len(_ROW) :].split("|", 6)) < 7:
                continue
            number, user, word, host, left, name, reason = map(str.strip, fields)
            if word in _RUNNING:
                yield Job(number, name, user, State.RUNNING, "", host, clock_seconds(left))
            elif word in _ENDED:
                yield Job(number, name, user, State.EXITED, word)
            elif word == "REVOKED":
                yield Job(number, name, user, State.UNKNOWN)
            else:
                yield Job(number, name, user, State.PENDING, "" if reason == "None" else reason)

    @default("job_arrays")
    def _default_job_arrays(self) -> bool:
        return True

    def _environment(self, host: SubmitHost) -> dict[str, str]:
        # Otherwise squeue cuts a long list of an array's indices short.
        return super()._environment(host) | {"SLURM_BITSTR_LEN": "0"}

    def _destination(self, job_settings: Mapping[str, Any]) -> tuple[str, ...]:
        lines = [*job_settings["directives"], shlex.join(self.submit_command)]
        named = [value for line in lines for flag, value in _options(line) if flag == "--clusters"]
        return (f"--clusters={named[-1]}",) if named else ()

    def _cancel_arguments(self, member: Member, listing: Listing) -> list[str]:
        # Clusters count their jobs apart, and a federation lists one job several times.
        if destination := self._destination_of(member):
            is_over = all(job.state is State.EXITED for job in listing.own(member))
            return [] if is_over else [*destination, *self._filters(member)]
        return sorted({job.id for job in listing.own(member) if job.state is not State.EXITED})

    async def _try_out(self, member: Member, script: str) -> None:
        if not self.trial_option:
            return
        reply = await self._as_owner.run(member, [*self.submit_command, self.trial_option], script)
        if reply["status"] and "node configuration is not available" in reply["err"]:
            # That is also said while the nodes that fit are drained or down. Only a real submit
            # tells the cases apart. If the gateway dies before the cancel, the job is swept.
            reply = await self._as_owner.run(
                member, [*self.submit_command, "--begin=now+1day"], script
            )
            if reply["status"] == 0:
                which = [*self._destination_of(member), *self._filters(member)]
                await self._as_owner.run(member, [*self.cancel_command, *which])
        accepted(reply)

    def _filters(self, member: Member) -> list[str]:
        return [f"--name={job_name(member, self._suffix)}", f"--user={member.owner}"]
