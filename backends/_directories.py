"""How the backends that give each member a directory name it, and find the member by that name."""

from gateway_server.backends import Member, Role


def directory_name(member: Member) -> str:
    return f"{member.cluster}.{member.role}.{member.name}"


def member_of(name: str) -> Member | None:
    """Return the member whose directory has this name, or None if it is no member's."""
    match name.split("."):
        case cluster, role, member if role in list(Role):
            return Member(member, Role(role), cluster)
    return None
