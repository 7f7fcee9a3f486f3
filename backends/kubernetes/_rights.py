"""The rights that the gateway needs in a namespace, and which of them it lacks."""

from ._api import Api

NEEDED = {
    "pods": ("create", "delete", "get", "list", "watch"),
    "pods/log": ("get",),
    "secrets": ("create", "delete", "deletecollection", "patch"),
    "events": ("list",),
}
NEEDED_WITH_POOLS = NEEDED | {"pods": (*NEEDED["pods"], "patch")}
# Every account may ask this about itself.
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def missing_rights(api: Api, namespace: str, has_pools: bool) -> list[str]:
    """Return each as a verb and a resource, such as `watch pods`."""
    missing = []
    for name, verbs in (NEEDED_WITH_POOLS if has_pools else NEEDED).items():
        resource, _, subresource = name.partition("/")
        subject = {"namespace": namespace, "resource": resource, "subresource": subresource}
        for verb in verbs:
            review = {"spec": {"resourceAttributes": {**subject, "verb": verb}}}
            if not (await api.call("POST", _REVIEWS, review))["status"]["allowed"]:
                missing.append(f"{verb} {name}")
    return missing
