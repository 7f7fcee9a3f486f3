"""Many workers as one **job array**, in which each element's index is its worker's number."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ._jobs import Job

LARGEST_INDEX = 1000
"""Slurm and LSF allow no more by default."""


@dataclass(frozen=True, slots=True)
class ArrayForm:
    """How one kind of queue writes arrays."""

    header: Callable[[list[str], Sequence[int]], list[str] | None]
    """It turns the options of a single job into those of an array, if the queue can have that."""
    index_variable: str
    index_in_path: str
    """What stands for the index in the name of the output file."""
    elements: Callable[[Job], Iterable[tuple[int, Job]]]
    """It returns the elements that one row of the listing stands for, with their indices."""


def as_single_jobs(jobs: Iterable[Job], form: ArrayForm, suffix: str) -> Iterator[Job]:
    """Give each element of the gateway's arrays the name that it would have as a job of its own."""
    array = re.compile(rf"(cg-[0-9a-z]+-worker-)-{suffix}(\[\d+\])?")
    for job in jobs:
        if match := array.fullmatch(job.name):
            for index, element in form.elements(job):
                yield replace(element, name=f"{match[1]}{index}-{suffix}")
        else:
            yield job


def in_ranges(numbers: Sequence[int]) -> str:
    """`[1, 2, 3, 7]` gives `1-3,7`."""
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    runs = zip(sorted(firsts), sorted(lasts), strict=True)
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in runs)


def from_ranges(text: str) -> Iterator[int]:
    """Anybody can name a job like ours, so indices above ours are left out."""
    for first, last in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", text):
        yield from range(int(first), min(int(last or first), LARGEST_INDEX) + 1)
