"""Takes a job's outputs from its driver, and serves them to its owner and to later jobs."""

from typing import Annotated

from pydantic import BaseModel, Field

from gateway_agent.job.paths import is_output_path

from .._errors import Conflict, Invalid, NoOutput
from .._model import Cluster, Job, JobLimits, Lease, Mask
from .._registry import Content, Output, Registry, Transaction
from .._text import shown
from .endings import as_sentence
from .member_uploads import MemberUploads
from .software_messages import Sha256

_Bytes = Annotated[int, Field(ge=0, lt=2**62)]


class _File(BaseModel):
    path: str
    start: _Bytes
    """Its position in the upload."""
    size: _Bytes


class OutputList(BaseModel):
    """One page of what a program has left. Drivers outlive upgrades, as for `Ending`."""

    item: int | None = None
    sha256: Sha256 | None = None
    """The upload in which the files follow each other."""
    files: list[_File] = Field(default_factory=list, max_length=1000)
    is_first: bool = True
    warning: str = ""


class JobOutputs:
    def __init__(self, registry: Registry, limits: JobLimits) -> None:
        largest = max(limits.outputs, limits.result)
        self.uploads = MemberUploads(registry, "A job's outputs", largest, limits.storage)
        self._registry, self._outputs, self._storage = (
            registry,
            registry.job_outputs,
            limits.storage,
        )

    async def page(self, key: str, after: str, limit: int) -> list[Output]:
        if after and not is_output_path(after):
            raise Invalid("cursor takes the path of an output.")
        return await self._outputs.page(key, after, limit)

    async def content(self, key: str, path: str) -> Content:
        if not (content := is_output_path(path) and await self._outputs.open(key, path)):
            raise NoOutput(f"The job has no output {shown(path)}.")
        return content

    async def add(self, run: Cluster, job: Job, page: OutputList) -> None:
        folder = "" if page.item is None else f"{page.item}/"
        outputs = [Output(folder + one.path, one.start, one.size) for one in page.files]
        blobs = await self._registry.blobs.uploads.finished(
            job.owner, [page.sha256] if page.sha256 else []
        )
        blob = next(iter(blobs), None)
        is_sound = all(
            is_output_path(o.path) and blob and o.start + o.size <= blob.size for o in outputs
        )
        if not is_sound or len({one.path for one in outputs}) < len(outputs):
            raise Invalid("Each output needs a plain path of its own, and a place in the upload.")
        save = self._outputs.saving(
            job, page.item, blob, outputs, self._storage, is_first=page.is_first
        )
        warning = as_sentence(page.warning.encode(errors="replace"), Mask(run.secrets)) or None

        def edit(transaction: Transaction) -> None:
            latest = transaction.records(self._registry.clusters).get(run.name)
            draft = transaction.draft(self._registry.jobs, job.key)
            if draft is None or latest is None or latest.stop_reason:
                raise Conflict("This driver is no longer wanted.")
            held = draft.items.leases.get(run.name, Lease()).items if draft.items else (None,)
            if page.item not in held:
                raise Conflict("This driver does not have that item.")
            if page.is_first and not draft.items:
                draft.output_warning = warning
            elif warning and not draft.output_warning:
                draft.output_warning = f"Item {page.item}: {warning}"
            transaction.execute(save)

        await self._registry.store.write(edit, alone=True)
