"""Calls to the API server. Replies stay plain JSON, which is far cheaper than model objects."""

import asyncio
import contextlib
import json
import os
import posixpath
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes_asyncio import client, config

from gateway_server.backends import BackendError, Member, PermanentError, TemporaryError

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ATTEMPTS = 5
_PAGE = 500
_LONGEST_RETRY_AFTER = 10
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=30)


class ApiError(Exception):
    """The API server answered, and said no."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def is_quota(self) -> bool:
        return self.status == 403 and "exceeded quota" in str(self)

    def for_user(self) -> BackendError:
        message = f"Kubernetes refused: {str(self).rstrip('.')}."
        if self.is_quota:
            return PermanentError(message, "quota_exceeded")
        # A quota that was only just made has no count yet.
        if self.status in (400, 403, 404, 413, 422) and "status unknown for quota" not in message:
            return PermanentError(message, "admission_refused")
        return TemporaryError(message, "kubernetes_unavailable")


@contextlib.contextmanager
def in_users_words() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise error.for_user() from error
    except (aiohttp.ClientError, TimeoutError) as error:
        message = f"Kubernetes cannot be reached: {str(error).rstrip('.') or 'no answer'}."
        raise TemporaryError(message, "kubernetes_unavailable") from error


@contextlib.contextmanager
def unless(reason: str) -> Iterator[None]:
    """Ignore the refusal that a repeated call is bound to get, such as `AlreadyExists`."""
    try:
        yield
    except ApiError as error:
        if error.reason != reason:
            raise


class Api:
    default_namespace: str

    def __init__(self, kubeconfig: str, context: str) -> None:
        self._kubeconfig = os.path.expanduser(kubeconfig)  # noqa: PTH111
        self._context = context
        self._configuration = client.Configuration()
        # Each namespace's watch holds a connection, and the gateway bounds its other calls.
        self._configuration.connection_pool_maxsize = 0

    async def open(self) -> None:
        try:
            await self._load_credentials()
            self._client = client.ApiClient(self._configuration)
        except (config.ConfigException, OSError) as error:
            raise PermanentError(
                f"No usable Kubernetes credentials: {error} "
                "Run in a pod, or set c.KubeBackend.kubeconfig and context."
            ) from None

    async def close(self) -> None:
        await self._client.close()

    async def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        async with self.request(method, path, body, query) as reply:
            return json.loads(await reply.read())

    async def create(self, kind: str, member: Member, body: Any, **query: str) -> Any:
        path = path_for(member, kind)
        return await self.call("POST", path, body, fieldValidation="Strict", **query)

    async def pages(self, path: str, **query: Any) -> AsyncIterator[Any]:
        """Yield a list in pages, since parsing a long one whole would stall the event loop."""
        onward: dict[str, str] = {}
        while True:
            yield (page := await self.call("GET", path, limit=_PAGE, **query, **onward))
            if not page["metadata"].get("continue"):
                return
            onward = {"continue": page["metadata"]["continue"]}

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        body: Any,
        query: Mapping[str, Any],
        timeout: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A 429 is waited out, and a 401 reloads the credentials.

        A relative `path` is under `/api/v1`.
        """
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        for attempt in range(1, _ATTEMPTS + 1):
            reply: aiohttp.ClientResponse = await self._client.call_api(
                posixpath.join("/api/v1", path),
                method,
                query_params=[(name, value) for name, value in query.items() if value is not None],
                header_params={"Content-Type": media_type},
                body=body,
                auth_settings=["BearerToken"],
                _preload_content=False,
                _request_timeout=timeout,
            )
            async with reply:
                if reply.ok:
                    yield reply
                    return
                refusal = await _refusal(reply)
            if reply.status == 401 and attempt == 1:
                await self._load_credentials()
            elif reply.status == 429 and attempt < _ATTEMPTS:
                wait = reply.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(wait) if wait.isdecimal() else 1, _LONGEST_RETRY_AFTER))
            else:
                raise refusal

    async def _load_credentials(self) -> None:
        is_chosen = self._kubeconfig or self._context or os.environ.get("KUBECONFIG")
        if not is_chosen and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(self._configuration)
            self.default_namespace = (await asyncio.to_thread(_OWN_NAMESPACE.read_text)).strip()
        else:
            loader: Any = await config.load_kube_config(
                self._kubeconfig or None, self._context or None, self._configuration
            )
            self.default_namespace = loader.current_context["context"].get("namespace", "default")


async def _refusal(reply: aiohttp.ClientResponse) -> ApiError:
    try:
        status = json.loads(await reply.read())
        return ApiError(reply.status, status.get("reason", ""), status["message"])
    except (ValueError, KeyError, AttributeError):
        return ApiError(reply.status, "", f"{reply.status} {reply.reason}")


def path_for(member: Member, *parts: str) -> str:
    return "/".join(["namespaces", member.settings["namespace"], *parts])
