import asyncio
import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from traitlets import Dict, Type, Unicode

from gateway_server.backends import (
    Backend,
    BackendContext,
    ClusterConfig,
    Handle,
    Identity,
    Launch,
    LogChunk,
    Member,
    Observation,
    PermanentError,
    Role,
    Settings,
    Shape,
    State,
)
from gateway_server.models import User
from gateway_server.traits import Duration

from . import _labels, _spares, _status
from ._admission import Admission
from ._api import Api, ApiError, in_users_words, path_for, unless
from ._cluster_config import KubeClusterConfig
from ._entry_point import for_entry_point, pip_requirements
from ._events import is_pulling_again
from ._logs import read_log
from ._merging import as_text
from ._objects import Objects, owned_by, secret_name
from ._pod_template import pod_template
from ._pod_watch import PodWatch
from ._rights import missing_rights

_EVENTS_PERIOD = 5
_CLOSE_IDLE_WATCH_AFTER = 600

_PREEMPTIBLE_LABELS = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "eks.amazonaws.com/capacityType": "SPOT",
    "karpenter.sh/capacity-type": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
# GKE Autopilot refuses an affinity with any of those but the first, and a gateway's rights offer
# no other way to recognise it. It gives Spot nodes only to pods that ask, so `prevent` needs none.
_AUTOPILOT_REFUSAL = "autogke-node-affinity-selector-limitation"
_AUTOPILOT_LABELS = {"constrain": {"cloud.google.com/gke-spot": "true"}, "prevent": {}}


class KubeBackend(Backend):
    """Runs each member as a pod."""

    kind = "kubernetes"
    identity = Identity.ISOLATED
    hosts_guest_workers = True
    starts_workers_from = State.PENDING
    _keeps_spares = True
    _rights_advice = (
        "Add that to the Role of the gateway's account, or correct c.KubeClusterConfig.namespace. "
        "The chart grants all with rbac.create, in clusterConfig.namespace and rbac.namespaces."
    )

    cluster_config_class = Type(KubeClusterConfig, klass=KubeClusterConfig).tag(config=True)
    kubeconfig = Unicode(
        help="A kubeconfig file. By default `$KUBECONFIG`, the gateway's own pod, "
        "or `~/.kube/config`, in that order."
    ).tag(config=True)
    context = Unicode(help="A context of that file. By default its current one.").tag(config=True)
    common_labels = Dict(help="Labels for every pod and Secret.").tag(config=True)
    common_annotations = Dict(help="Annotations for every pod and Secret.").tag(config=True)
    preemptible_labels = Dict(
        default_value=_PREEMPTIBLE_LABELS,
        help="Any one of these, as a label or taint, marks a node as preemptible.",
    ).tag(config=True)
    stuck_pod_timeout = Duration(
        30,
        help="How long a pod may keep failing to pull its image or create its container. "
        "A pull that is under way by then may finish.",
    ).tag(config=True)
    cluster_start_timeout = Duration(
        "10 minutes", help="Longer here, since a node may have to start and pull the image."
    ).tag(config=True, positive=True)
    worker_start_timeout = Duration(
        "5 minutes", help="Longer here, since a worker may first install packages."
    ).tag(config=True, positive=True)

    async def setup(self, context: BackendContext) -> None:
        self._wake = context.wake
        self._selector = f"{_labels.GATEWAY}={context.label}"
        self._objects = Objects(
            context.label, as_text(self.common_labels), as_text(self.common_annotations)
        )
        self._watches: dict[str, PodWatch] = {}
        self._worker_secrets: defaultdict[str, set[str]] = defaultdict(set)
        self._api = Api(self.kubeconfig, self.context)
        self._admission = Admission(self._api, self._objects, self.spare_lifetime)
        await self._api.open()

    async def cleanup(self) -> None:
        await asyncio.gather(*(watch.close() for watch in self._watches.values()))
        await self._api.close()

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        assert isinstance(config, KubeClusterConfig)
        environment = config.environment | getattr(config, f"{role}_environment")
        settings = {
            "namespace": _chosen_namespace(config, owner) or self._api.default_namespace,
            "pod": pod_template(config, role, self.preemptible_labels),
            "python": config.for_role(role, "python"),
            "pip_packages": config.for_role(role, "pip_packages") + pip_requirements(environment),
            "entry_point_environment": for_entry_point(environment),
        }
        resources = config.resources(role)
        with in_users_words():
            try:
                trial = await self._admission.try_member(role, owner.name, resources, settings)
            except ApiError as error:
                choice = config.for_role(role, "preemptible")
                has_default_labels = self.preemptible_labels == _PREEMPTIBLE_LABELS
                is_autopilot = _AUTOPILOT_REFUSAL in str(error)
                if not (is_autopilot and has_default_labels and choice in _AUTOPILOT_LABELS):
                    raise
                settings["pod"] = pod_template(config, role, _AUTOPILOT_LABELS[choice])
                trial = await self._admission.try_member(role, owner.name, resources, settings)
        return settings | {"admitted": trial}

    async def start_cluster(self, scheduler: Launch, groups: Mapping[str, Shape]) -> Handle:
        pod, secret = self._objects.pod(scheduler, []), self._objects.secret(scheduler, [])
        return await self._start_with_own_secret(scheduler.member, pod, secret)

    async def _start_with_own_secret(self, member: Member, wanted: Any, secret: Any) -> Handle:
        with in_users_words():
            # The Secret goes first, or the pod would wait out a back-off for its volume.
            with unless("AlreadyExists"):
                await self._api.create("secrets", member, secret)
            pod = await self._create_pod(member, wanted)
            owned = {"metadata": {"ownerReferences": owned_by(pod)}}
            await self._api.call("PATCH", path_for(member, "secrets", secret_name(member)), owned)
        return _labels.handle_of(pod["metadata"])

    async def start_worker(self, worker: Launch) -> Handle:
        if worker.member.is_guest:
            pod, secret = self._objects.pod(worker, []), self._objects.secret(worker, [])
            return await self._start_with_own_secret(worker.member, pod, secret)
        member, made = worker.member, self._worker_secrets[worker.member.cluster]
        with in_users_words():
            owners = owned_by(await self._scheduler_pod(member))
            if secret_name(member) not in made:
                with unless("AlreadyExists"):
                    await self._api.create("secrets", member, self._objects.secret(worker, owners))
                made.add(secret_name(member))
            pod = await self._create_pod(member, self._objects.pod(worker, owners))
        return _labels.handle_of(pod["metadata"])

    def _likeness(self, settings: Settings) -> str:
        return _spares.likeness(settings)

    async def _start_spare(self, spare: Launch, pool: str, role: Role) -> None:
        with in_users_words():
            await self._admission.try_spare(spare.shape, pool, role)
        pod = _spares.spare_pod(self._objects, spare, pool)
        secret = _spares.as_spare(self._objects.secret(spare, []), self._objects, pool)
        await self._start_with_own_secret(spare.member, pod, secret)

    async def _adopt(self, spare: Member, launch: Launch) -> Handle | None:
        member, watch = launch.member, self._watch(spare)
        if (await self._check(spare, watch)).state is State.EXITED:
            return None
        with in_users_words():
            has_owner = member.role is Role.WORKER and not member.is_guest
            owners = owned_by(await self._scheduler_pod(member)) if has_owner else []
            patch = _spares.adoption(self._objects, spare, member, owners)
            try:
                pod = await self._api.call("PATCH", path_for(spare, "pods", spare.name), patch)
            except ApiError as error:
                if not isinstance(error.for_user(), PermanentError):
                    raise
                self.log.warning("%s starts cold. %s", member.name, error.for_user())
                return None
        watch.note_created(pod)
        return _labels.handle_of(pod["metadata"])

    async def stop_worker(self, worker: Member) -> None:
        if worker.is_guest:  # A start that broke off may have left its Secret with no owner.
            with in_users_words(), self._unless_gone(worker), unless("NotFound"):
                await self._api.call("DELETE", path_for(worker, "secrets", secret_name(worker)))
        with in_users_words(), self._unless_gone(worker), unless("NotFound"):
            await self._api.call("DELETE", path_for(worker, "pods", await self._pod_name(worker)))
        if watched := self._watch(worker).pods.get(worker.name):
            watched.is_stopping = True

    async def stop_cluster(self, scheduler: Member) -> None:
        selector = f"{self._selector},{_labels.CLUSTER}={scheduler.cluster}"
        # The pod goes last: while it is there, a sweep finds what a crash here would leave.
        with in_users_words(), self._unless_gone(scheduler):
            await self._api.call("DELETE", path_for(scheduler, "secrets"), labelSelector=selector)
        await self.stop_worker(scheduler)
        self._worker_secrets.pop(scheduler.cluster, None)

    async def check_clusters(self, schedulers: Sequence[Member]) -> Mapping[str, Observation]:
        return await self.check_workers(schedulers)

    async def check_workers(self, workers: Sequence[Member]) -> Mapping[str, Observation]:
        # Watches that are new all start now, and list side by side.
        watches = [self._watch(member) for member in workers]
        return {m.name: await self._check(m, w) for m, w in zip(workers, watches, strict=True)}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        with in_users_words():
            pod = replace(member, name=await self._pod_name(member))
            return await read_log(self._api, pod, limit, cursor)

    async def list_members(self) -> Sequence[Member]:
        await self._close_idle_watches()
        with in_users_words():
            members = await self._list("pods")
            if members is None:  # The gateway may look only in certain namespaces.
                known = {self._api.default_namespace, self._configured_namespace(), *self._watches}
                lists = [await self._list(f"namespaces/{name}/pods") for name in known if name]
                members = [member for found in lists for member in found or []]
        return members

    async def _lack_of_rights(self, config: ClusterConfig, owner: User) -> str | None:
        assert isinstance(config, KubeClusterConfig)
        await (api := Api(self.kubeconfig, self.context)).open()
        try:
            namespace = _chosen_namespace(config, owner) or api.default_namespace
            with in_users_words():
                missing = ", ".join(await missing_rights(api, namespace, bool(self.warm_pools)))
        finally:
            await api.close()
        return (
            f"In the namespace {namespace!r}, the gateway may not: {missing}." if missing else None
        )

    async def _check(self, member: Member, watch: PodWatch) -> Observation:
        if (error := await watch.error()) and not watch.saw_deleted(member.name):
            return Observation(State.UNKNOWN, str(error))
        watched = watch.pods.get(member.name)
        seen = _status.observe(watched, self.stuck_pod_timeout)
        recently = time.monotonic() - _EVENTS_PERIOD
        pod = watched.pod["metadata"]["name"] if watched else member.name
        if watched and _status.is_stuck(seen):
            # The status keeps the last error for as long as the next pull takes.
            read_after = max(recently, watched.seen_at)
            pulls = await watch.pulls.about(pod, read_after=read_after)
            warnings = await watch.warnings.about(pod, read_after=read_after)
            if is_pulling_again(pulls, warnings):
                return Observation(State.PENDING, f"Kubernetes is trying again. {seen.message}")
        elif watched and seen == Observation(State.PENDING) and _status.is_being_set_up(watched):
            for warning in reversed(await watch.warnings.about(pod, read_after=recently)):
                return replace(seen, message=warning.get("message"))
        elif watched and seen.exit_status == 0:
            # Dask exits cleanly when it is evicted for its use of disk, and the pod shows no more.
            for warning in await watch.warnings.about(pod, read_after=watched.seen_at):
                if warning.get("reason") == "Evicted":
                    return Observation(State.EXITED, *_status.evicted(warning.get("message")))
        return seen

    def _unless_gone(self, member: Member) -> contextlib.AbstractContextManager[None]:
        """A deleted namespace takes the pods with it, and also the right to delete them."""
        is_gone = self._watch(member).saw_deleted(member.name)
        return unless("Forbidden") if is_gone else contextlib.nullcontext()

    async def _create_pod(self, member: Member, wanted: Any) -> Any:
        watch, pod = self._watch(member), None
        with unless("AlreadyExists"):
            pod = await self._api.create("pods", member, wanted)
        pod = pod or await self._api.call("GET", path_for(member, "pods", member.name))
        watch.note_created(pod)
        return pod

    async def _scheduler_pod(self, worker: Member) -> Any:
        handle = worker.cluster_handle
        name = await self._pod_name(
            replace(worker, name=f"{worker.cluster}-scheduler", handle=handle)
        )
        if handle:
            return {"metadata": {"name": name, "uid": handle["uid"]}}
        return await self._api.call("GET", path_for(worker, "pods", name))

    async def _pod_name(self, member: Member) -> str:
        """It is the member's own name, unless the pod was a spare."""
        if member.handle:
            return str(member.handle.get("pod", member.name))
        await (watch := self._watch(member)).error()
        watched = watch.pods.get(member.name)
        return str(watched.pod["metadata"]["name"]) if watched else member.name

    async def _list(self, path: str) -> list[Member] | None:
        with unless("Forbidden"):
            return [
                _labels.member_of(pod["metadata"])
                async for page in self._api.pages(path, labelSelector=self._selector)
                for pod in page["items"]
                if "deletionTimestamp" not in pod["metadata"]
            ]
        return None

    def _configured_namespace(self) -> str | None:
        namespace: str = self.cluster_config_class(config=self.config).namespace
        return None if "{user}" in namespace else namespace.strip()

    def _watch(self, member: Member) -> PodWatch:
        namespace = member.settings["namespace"]
        if namespace not in self._watches:
            self._watches[namespace] = PodWatch(self._api, namespace, self._selector, self._wake)
        return self._watches[namespace]

    async def _close_idle_watches(self) -> None:
        """With a namespace for each user, watches would otherwise pile up."""
        for namespace, watch in list(self._watches.items()):
            if not watch.pods and time.monotonic() - watch.used_at > _CLOSE_IDLE_WATCH_AFTER:
                await self._watches.pop(namespace).close()


def _chosen_namespace(config: KubeClusterConfig, owner: User) -> str:
    namespace = config.namespace.strip().replace("{user}", _labels.safe_name(owner.name))
    if namespace and not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        raise PermanentError(f"{namespace!r} cannot be the name of a namespace.")
    return namespace
