import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from traitlets import Type, Unicode

from gateway_server.backends import ClusterConfig, PermanentError, Role, State

from ._arrays import ArrayForm, in_ranges
from ._backend import JobQueueBackend
from ._cluster_config import JobQueueClusterConfig
from ._directives import Directives, posix_options_in
from ._jobs import Job, JobRequest, clock_seconds, quoted

_STATES = dict.fromkeys("RESU", State.RUNNING) | dict.fromkeys("CFX", State.EXITED)


def _resources(resource_list: str) -> list[str]:
    return re.findall(r"(?:'[^']*'|[^,])+", resource_list)


class _PBSDirectives(Directives):
    # PBS refuses the resources of a chunk outside `select`, if there is one.
    rivals: ClassVar[Mapping[str, list[str]]] = {
        "-l select": ["-l nodes", "-l ncpus", "-l mem", "-l ngpus"],
        **{f"-l {name}": ["-l select"] for name in ("nodes", "ncpus", "mem", "ngpus")},
    }

    def names(self, line: str) -> set[str]:
        names = set()
        for flag, value in posix_options_in(line):
            if flag == "-l" and value:
                names |= {f"-l {part.partition('=')[0].strip()}" for part in _resources(value)}
            else:
                names.add(flag)
        return names


class _TorqueDirectives(_PBSDirectives):
    rivals: ClassVar = {"-l procs": ["-l nodes"], "-l pmem": ["-l mem"]}


def _array_header(options: list[str], numbers: Sequence[int]) -> list[str] | None:
    if "," in (indices := in_ranges(numbers)):
        return None  # PBS takes one range.
    # An array must be rerunnable. An element that is run again ends at once, as any twin does.
    return [*(option for option in options if option != "-r n"), "-r y", f"-J {indices}"]


def _elements(job: Job) -> Iterator[tuple[int, Job]]:
    """Each has an id such as `12[3].server`. The array itself is listed too, as `12[].server`."""
    return ((int(index), job) for index in re.findall(r"\[(\d+)\]", job.id))


class PBSClusterConfig(JobQueueClusterConfig):
    """`ClusterConfig` for PBS Professional and OpenPBS."""

    project = Unicode(help="The project, beside `account`.").tag(config=True)
    worker_resource_list = Unicode(
        help="A worker's resources, with `{cores}`, `{memory}` and `{gpus}`. "
        "By default one chunk or node with those."
    ).tag(config=True, admin_only=True)
    scheduler_resource_list = Unicode(help="The same for the scheduler.").tag(
        config=True, admin_only=True
    )

    def job_settings(self, role: Role) -> dict[str, Any]:
        resources = getattr(self, f"{role}_resource_list").strip()
        return super().job_settings(role) | {
            "project": self.project.strip(),
            "resources": resources,
        }


class TorqueClusterConfig(PBSClusterConfig):
    """`ClusterConfig` for Torque, which has no `project`."""


class PBSBackend(JobQueueBackend):
    """Runs members as jobs of PBS Professional or OpenPBS."""

    kind = "pbs"
    directive = "#PBS"
    default_commands = "qsub", "qdel", "qstat"

    cluster_config_class = Type(PBSClusterConfig, klass=ClusterConfig).tag(config=True)

    _directives = _PBSDirectives()
    _array_form = ArrayForm(_array_header, "PBS_ARRAY_INDEX", "^array_index^", _elements)
    _site_variables = "PBS_(CONF_FILE|DEFAULT|SERVER|EXEC)"

    def header(self, job: JobRequest) -> list[str]:
        named = {"-q": "queue", "-A": "account", "-P": "project"}
        template = job.settings["resources"] or self._usual_resources(job)
        try:
            resources = template.format(cores=job.cores, memory=f"{job.memory}mb", gpus=job.gpus)
        except (LookupError, ValueError):
            message = f"{job.role}_resource_list can name only {{cores}}, {{memory}} and {{gpus}}."
            raise PermanentError(message) from None
        options = [f"-N {job.name}", "-S /bin/bash", "-r n", "-m n", "-j oe", f"-o {job.output}"]
        options += [f"-l {quoted('A resource list', part)}" for part in _resources(resources)]
        if job.walltime:
            minutes, seconds = divmod(job.walltime, 60)
            options.append(f"-l walltime={minutes // 60:02}:{minutes % 60:02}:{seconds:02}")
        for flag, name in named.items():
            if job.settings[name]:
                options.append(f"{flag} {quoted(name, job.settings[name])}")
        return options

    def parse_job_id(self, output: str) -> str | None:
        found = re.findall(r"^(\d+(?:\.\S+)?)\s*$", output, re.MULTILINE)
        return found[-1] if found else None

    def status_arguments(self, name_suffix: str) -> list[str]:
        return ["-f", "-t"] if self.job_arrays else ["-f"]

    def parse_jobs(self, output: str) -> Iterator[Job]:
        for block in re.split(r"^Job Id:\s*", output, flags=re.MULTILINE)[1:]:
            # A long value goes on after a line break and a tab.
            unwrapped = re.sub(r"\n\t(?![\w.]+ = )", "", block)
            attributes = dict(re.findall(r"^\s+([\w.]+) = (.*?)\s*$", unwrapped, re.MULTILINE))
            state = _STATES.get(attributes.get("job_state", ""), State.PENDING)
            limit = clock_seconds(attributes.get("Resource_List.walltime", ""))
            used = clock_seconds(attributes.get("resources_used.walltime", "")) or 0
            yield Job(
                id=block.split()[0],
                name=attributes.get("Job_Name", ""),
                user=attributes.get("Job_Owner", "").rsplit("@", 1)[0],
                state=state,
                reason=attributes.get(
                    "comment", "held" if attributes.get("job_state") == "H" else ""
                ),
                host=re.split("[/+]", attributes.get("exec_host", ""))[0] or None,
                seconds_left=limit - used if limit else None,
            )

    def _destination(self, job_settings: Mapping[str, Any]) -> tuple[str, ...]:
        """A queue may be that of another server, as `queue@server`."""
        options = (pair for line in job_settings["directives"] for pair in posix_options_in(line))
        queues = [job_settings["queue"], *(value for flag, value in options if flag == "-q")]
        server = queues[-1].partition("@")[2]
        return (f"@{server}",) if server else ()

    def _usual_resources(self, job: JobRequest) -> str:
        if job.gpus:
            return "select=1:ncpus={cores}:mem={memory}:ngpus={gpus}"
        return "select=1:ncpus={cores}:mem={memory}"


class TorqueBackend(PBSBackend):
    """Runs members as Torque jobs."""

    kind = "torque"

    cluster_config_class = Type(TorqueClusterConfig, klass=ClusterConfig).tag(config=True)

    _directives = _TorqueDirectives()

    def header(self, job: JobRequest) -> list[str]:
        if job.settings["project"]:  # To Torque, -P names a user to submit as.
            raise PermanentError("Torque has no project. Set account instead.")
        return super().header(job)

    def _usual_resources(self, job: JobRequest) -> str:
        if job.gpus:
            return "nodes=1:ppn={cores}:gpus={gpus},mem={memory}"
        return "nodes=1:ppn={cores},mem={memory}"
