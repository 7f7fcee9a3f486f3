"""Who a member is. Its name is opaque, so all else that one must know travels beside it."""

from dataclasses import dataclass

from .roles import MemberRole


@dataclass(frozen=True, slots=True)
class MemberId:
    """Enough to speak of a member, even after its record has been dropped."""

    name: str
    cluster: str
    role: MemberRole
    number: int
    """0 for the primary member. Workers count from 1, in the order in which they were named."""

    @classmethod
    def new(cls, cluster: str, role: MemberRole, number: int = 0) -> "MemberId":
        """Name a member. Replicas and agents of the first release rely on this form of name."""
        return cls(f"{cluster}-{short_name(role, number)}", cluster, role, number)

    @classmethod
    def from_first_release(cls, name: str) -> "MemberId":
        """Read a name that the first release stored, which kept nothing else of a member's id."""
        cluster, role, *number = name.split("-")
        return cls(name, cluster, MemberRole(role), int(number[0]) if number else 0)

    @property
    def short_name(self) -> str:
        return short_name(self.role, self.number)


def short_name(role: MemberRole, number: int) -> str:
    """Return what users call a member within its cluster, such as `scheduler` or `worker-3`."""
    return f"{role}-{number}" if number else str(role)
