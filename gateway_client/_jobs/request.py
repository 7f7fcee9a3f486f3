"""Turns a user's arguments into the body of the request that submits a job."""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from .._api import Api
from .._api.uploads import content_for_request
from .._engines import field_merger
from .._errors import GatewayRequestError
from .._settings import default_options
from .environment import share_with_own_cluster, warn_of_existing_cluster
from .job import Job
from .uploads import AnyPath, Paths, Uploads, local_path


class JobRequest:
    """A job to submit. Files are read and callables pickled at once, so later edits miss it."""

    def __init__(
        self,
        program: Any,
        args: Iterable[Any],
        kwargs: Mapping[str, Any] | None,
        files: Paths | Mapping[str, AnyPath | bytes],
        py_files: Paths,
        jars: Paths,
        items: list[Any] | None = None,
    ) -> None:
        """`items` are those of a callable's map."""
        uploads = Uploads()
        self._manifest = local_path(program) if is_yaml(program) else None
        self._given = _program_request(program, args, kwargs, items, uploads)
        self.add({"py_files": uploads.add_modules(py_files), "jars": uploads.add_each(jars)})
        uploads.add_data(files)
        self.add(uploads.request())
        self.urls = uploads.urls

    def add(self, more: Mapping[str, Any]) -> None:
        self._given = merged(self._given, more)

    async def body(self, api: Api, is_strict: bool) -> dict[str, Any]:
        """Return the body: arguments override a manifest, which overrides the user's defaults."""
        cluster = self._given.get("cluster")
        defaults = {"options": {} if cluster else default_options()}
        request = merged(defaults, self._given)
        environment = request.get("environment")
        if not (self._manifest or environment):
            return request
        existing = await api.get(cluster) if cluster else None
        backend = existing.backend if existing else request["options"].get("backend")
        fields = await _fields_of_one_backend(api, backend)
        if self._manifest:
            from .manifest import manifest_request

            how = {"has_own_cluster": cluster is None, "is_strict": is_strict}
            base = await asyncio.to_thread(manifest_request, self._manifest, fields, **how)
            request = merged(merged(defaults, base), self._given)
        if environment and existing:
            warn_of_existing_cluster(environment, existing)
        elif environment and cluster is None:
            share_with_own_cluster(environment, request, fields)
        return request

    @contextlib.contextmanager
    def explaining_refusals(self) -> Iterator[None]:
        """The gateway names a field of the request, which the author of a manifest never wrote."""
        try:
            yield
        except GatewayRequestError as error:
            if not (self._manifest and error._unknown_field == "engine_arguments"):
                raise
            raise GatewayRequestError(
                f"The gateway is too old to check the security contexts of {self._manifest.name}. "
                "Remove them, or go on without them by --lenient (in Python, lenient=True)."
            ) from None


async def _fields_of_one_backend(api: Api, backend: str | None) -> list[dict[str, Any]]:
    """Fetch the option fields of `backend`, or else of the default one.

    Without a backend the gateway merges the fields of all, but names the default backend in them.
    """
    fields = await api.option_fields(backend)
    default = next((one["default"] for one in fields if one["field"] == "backend"), None)
    if backend is None and default:
        with contextlib.suppress(GatewayRequestError):  # An admin's own option has that name.
            return await api.option_fields(default)
    return fields


def _program_request(
    program: Any,
    args: Iterable[Any],
    kwargs: Mapping[str, Any] | None,
    items: list[Any] | None,
    uploads: Uploads,
) -> dict[str, Any]:
    if isinstance(args, str | bytes | Mapping) or not isinstance(args, Iterable):
        raise GatewayRequestError(f"args takes a list, such as [{args!r:.40}].")
    if callable(program):
        return _call_request(program, tuple(args), dict(kwargs or {}), items)
    if kwargs:
        raise GatewayRequestError("kwargs is for a callable. A script or command takes args.")
    arguments = [_argument(one) for one in args]
    if isinstance(program, list | tuple) and program and isinstance(_argument(program[0]), str):
        first, *others = map(_argument, program)
        return {"command": [first], "arguments": others + arguments}
    if not isinstance(program, str | os.PathLike):
        raise GatewayRequestError("A job is a script's path, a command as a list, or a callable.")
    if is_yaml(program):
        return {"arguments": arguments}
    try:
        return {"script": uploads.add_file(program), "arguments": arguments}
    except GatewayRequestError as error:
        raise GatewayRequestError(f"{error} For a command, give a list or use --command.") from None


def is_yaml(program: Any) -> bool:
    return isinstance(program, str | os.PathLike) and str(program).lower().endswith(
        (".yaml", ".yml")
    )


def job_ids(jobs: Job | str | Iterable[Job | str]) -> list[str]:
    several = [jobs] if isinstance(jobs, Job | str) else jobs
    return [job.id if isinstance(job, Job) else job for job in several]


def merged(base: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `more` over `base`. Lists and mappings are added to, and None changes nothing."""
    request = dict(base)
    for name, value in more.items():
        if merge := field_merger(name):
            request[name] = merge(request.get(name, {}), value)
        elif isinstance(value, Mapping):
            request[name] = {**request.get(name, {}), **value}
        elif isinstance(value, list):
            request[name] = [*request.get(name, []), *value]
        elif value is not None:
            request[name] = value
    return request


class ResultOf(str):
    """A job's id, as an argument that stands for its result."""


def _argument(value: Any) -> str | dict[str, str]:
    if isinstance(value, Job | ResultOf):
        return {"result_of": job_ids(value)[0]}
    if isinstance(value, list | tuple | set | Mapping):
        raise GatewayRequestError(
            f"An argument of a script or command is one word or Job, not a {type(value).__name__}."
        )
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _call_request(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    items: list[Any] | None,
) -> dict[str, Any]:
    import cloudpickle

    needed: dict[str, None] = {}

    class WithJobs(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> str | None:
            if isinstance(value, Job):
                needed[value.id] = None
                return value.id
            return None

    file = io.BytesIO()
    file.write("{}.{}\n".format(*sys.version_info).encode())
    inner = getattr(function, "func", function)
    try:
        with _by_value(sys.modules.get(getattr(inner, "__module__", ""))):
            WithJobs(file).dump((function, args, kwargs))
            if items is not None:
                WithJobs(file).dump(items)
    except Exception as error:  # Each class refuses in its own way.
        raise GatewayRequestError(
            f"The callable or an argument cannot be pickled: {error}"
        ) from error
    return {
        "title": getattr(inner, "__name__", type(inner).__name__),
        "callable": content_for_request(file.getvalue()),
        "after": list(needed),
    }


@contextlib.contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    """Pickle `module` by value unless it is installed, since the cluster will not have it."""
    import cloudpickle

    file = getattr(module, "__file__", None)
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    is_own = file and not any(Path(file).is_relative_to(library) for library in libraries)
    if not (module and is_own) or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)
