"""The options that describe a job, which `job submit` and `schedule create` share."""

import contextlib
import json
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import click

from gateway_agent.job.results import as_items

from .._api import Api
from .._engines import conf_keywords
from .._gateway.job_arguments import JobArguments
from .._gateway.job_methods import map_fields
from .._jobs.request import ResultOf
from .._software import SoftwareChoice
from .costs import tag_option
from .option_parsing import parse_groups, parse_options, parse_pairs
from .secrets import parse_secrets, secret_file_option, secret_option
from .software import py_file_option, software_option, software_source
from .time_options import DURATION

_Command = TypeVar("_Command", bound=Callable[..., Any])

_COUNT = click.IntRange(min=0)
_OPTIONS = [
    click.option(
        "--command",
        "is_command",
        is_flag=True,
        help="PROGRAM is a command that is installed on the cluster, not a file to upload. All "
        "words after it are passed to it.",
    ),
    click.option("--title", help="What lists show. By default the program's name."),
    click.option(
        "--file",
        "files",
        multiple=True,
        help="Upload a file or directory into the program's working directory. Repeatable.",
    ),
    py_file_option,
    software_option,
    click.option(
        "-e",
        "--env",
        multiple=True,
        metavar="NAME=VALUE",
        help="Set an environment variable for the program and the job's own cluster. Repeatable.",
    ),
    click.option(
        "--after", multiple=True, metavar="JOB", help="Start only after JOB is done. Repeatable."
    ),
    click.option(
        "--result-of",
        "inputs",
        multiple=True,
        metavar="JOB",
        help="Start only after JOB is done, and append its result to ARGUMENTS. Repeatable.",
    ),
    secret_option,
    secret_file_option,
    click.option(
        "--output",
        "outputs",
        multiple=True,
        metavar="PATH",
        help="Keep this file, directory or pattern when the program ends. Repeatable.",
    ),
    click.option(
        "--outputs-of",
        multiple=True,
        metavar="[DIRECTORY=]JOB",
        help="Start only after JOB is done, with its outputs as files. Repeatable.",
    ),
    click.option(
        "-p",
        "--parameter",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        help="For a notebook: set a parameter. VALUE is JSON, or else text. Repeatable.",
    ),
    click.option(
        "--map",
        "items_file",
        type=click.File("rb"),
        metavar="FILE",
        help="Run once for each line of FILE, or each item of its JSON list, with that as the last "
        "argument. - is the standard input.",
    ),
    click.option("--map-result-of", metavar="JOB", help="The same, for the result of JOB."),
    click.option(
        "--max-running",
        type=click.IntRange(min=1),
        help="How many items of a map may run at once. By default 10.",
    ),
    click.option(
        "--run-if",
        type=click.Choice(["done", "failed", "always"], case_sensitive=False),
        help="Run if the jobs that it waits for are done, which is the default, if one has "
        "failed, or always.",
    ),
    click.option(
        "--notify",
        multiple=True,
        metavar="ADDRESS",
        help="Tell this mail address or webhook if the job fails. Repeatable.",
    ),
    click.option(
        "--notify-on",
        metavar="OUTCOMES",
        help="Tell of these instead: any of done, failed and stopped, or always.",
    ),
    click.option(
        "--no-cluster",
        is_flag=True,
        help="Run the program alone, with no scheduler and no workers.",
    ),
    click.option(
        "-c",
        "--cluster",
        help="Run on this existing cluster. By default the job gets a cluster of its own.",
    ),
    click.option(
        "-n",
        "--workers",
        "n_workers",
        type=_COUNT,
        help="How many workers the job's own cluster has. By default 1.",
    ),
    click.option(
        "--max-workers", type=_COUNT, help="Let that cluster adapt between --workers and this many."
    ),
    click.option("-b", "--backend", help="Where it runs; see `gateway backends`."),
    click.option(
        "-o",
        "--option",
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        help="Set a cluster option; see `gateway options`. For the process that runs the program, "
        "write driver_ in place of worker_, as in driver_memory=4GiB. Repeatable.",
    ),
    click.option(
        "-g",
        "--group",
        "groups",
        multiple=True,
        help="Add a group of workers, as for `gateway create`. Repeatable.",
    ),
    tag_option,
    click.option(
        "--priority",
        type=int,
        help="Among your own jobs that wait for room, the highest goes first. By default 0.",
    ),
    click.option(
        "--time-limit",
        type=DURATION,
        help="How long each run of the program may take, such as '2 hours'.",
    ),
    click.option(
        "--retries",
        type=_COUNT,
        help="How many times to try again after the program fails. By default 0.",
    ),
    click.option(
        "--retry-interval",
        type=DURATION,
        help="The pause before each of --retries. By default 5 seconds.",
    ),
    click.option(
        "--submit-retries",
        type=_COUNT,
        help="How many times to try again if the job cannot be started. By default 0.",
    ),
    click.option(
        "--submit-retry-interval",
        type=DURATION,
        help="The pause before each of --submit-retries. By default 5 seconds.",
    ),
    click.option("--engine", help="What the job's cluster runs: dask or spark."),
    click.option("--class", "main_class", help="For Spark: a jar's main class."),
    click.option(
        "--jar", "jars", multiple=True, help="For Spark: a jar that the program needs. Repeatable."
    ),
    click.option(
        "--conf",
        multiple=True,
        metavar="NAME=VALUE",
        help="Set one of the engine's settings. Repeatable.",
    ),
    click.option("--lenient", is_flag=True, help="Skip a manifest's unsupported fields."),
]


class TakesProgram(click.Command):
    """With `--command`, leaves all words after the program's name to the program."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--command" in args and "--" not in args:
            start = self._start_of_program(args)
            args = [*args[:start], "--", *args[start:]] if start < len(args) else args
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            message = f"{error.format_message()} If it is for your program, put -- before it."
            raise click.UsageError(message, ctx) from None

    def _start_of_program(self, args: list[str]) -> int:
        options = [one for one in self.params if isinstance(one, click.Option)]
        with_values = {name for one in options if not one.is_flag for name in one.opts}
        before = [one.name for one in self.params if one not in options].index("program")
        words = enumerate(args)
        for position, word in words:
            if word in with_values:
                next(words, None)
            elif not word.startswith("-") and (before := before - 1) < 0:
                return position
        return len(args)


def job_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


async def job_arguments(
    api: Api,
    program: str,
    arguments: tuple[str, ...],
    *,
    is_command: bool,
    inputs: tuple[str, ...],
    env: tuple[str, ...],
    conf: tuple[str, ...],
    software_items: tuple[str, ...],
    backend: str | None,
    assignments: tuple[str, ...],
    groups: tuple[str, ...],
    no_cluster: bool,
    items_file: BinaryIO | None,
    map_result_of: str | None,
    max_running: int | None,
    **keywords: Any,
) -> JobArguments:
    """The keywords are the values of `job_options`."""
    fields = await api.option_fields(backend) if assignments else []
    options = parse_options(assignments, _with_driver_options(fields))
    if no_cluster and keywords["cluster"]:
        raise click.UsageError("Give --cluster or --no-cluster, not both.")
    source = await software_source(api, software_items)
    keywords |= {
        "args": [*arguments, *map(ResultOf, inputs)],
        "software": None if source is None else SoftwareChoice(source),
        "environment": parse_pairs("--env", env),
        "secrets": parse_secrets(keywords["secrets"]),
        "secret_files": parse_secrets(keywords["secret_files"]),
        "outputs_of": _outputs_of(keywords["outputs_of"]),
        "parameters": _parameters(keywords["parameters"]),
        "cluster": False if no_cluster else keywords["cluster"],
        "worker_groups": await parse_groups(api, groups, backend) or None,
        "cluster_options": options | ({"backend": backend} if backend else {}),
        **conf_keywords(keywords["engine"], parse_pairs("--conf", conf)),
    }
    return JobArguments.of(
        [program] if is_command else program,
        keywords,
        map=_map(items_file, map_result_of, max_running),
        is_from_python=False,
    )


def _map(file: BinaryIO | None, job: str | None, max_running: int | None) -> dict[str, Any] | None:
    if file and job:
        raise click.UsageError("Give --map or --map-result-of, not both.")
    if max_running and not (file or job):
        raise click.UsageError("--max-running is for a map. Give --map or --map-result-of too.")
    if file is None:
        return {"result_of": job, "max_running": max_running} if job else None
    try:
        items = as_items(file.read())
    except ValueError as error:
        raise click.UsageError(f"The items of --map cannot be read: {error}.") from None
    return map_fields(items, max_running)


def _outputs_of(given: tuple[str, ...]) -> dict[str, str] | list[str]:
    if not any("=" in text for text in given):
        return list(given)
    pairs = [text.rpartition("=") for text in given]
    if len(by_directory := {directory: job for directory, _, job in pairs}) < len(pairs):
        raise click.UsageError("If one --outputs-of has a directory, each needs another.")
    return by_directory


def _parameters(given: tuple[str, ...]) -> dict[str, Any]:
    parameters: dict[str, Any] = parse_pairs("--parameter", given)
    for name, text in parameters.items():
        with contextlib.suppress(ValueError):
            parameters[name] = json.loads(text, parse_constant=str)
    return parameters


def _with_driver_options(fields: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for_driver = [{**f, "field": f"driver_{f['field'].removeprefix('worker_')}"} for f in fields]
    return for_driver + fields
