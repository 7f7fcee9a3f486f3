"""Decides which of the requests that wait gets room.

`allocate` and `recall` do no I/O and read no clock. `Line` gathers their input.
"""

from .decision import Decision, allocate
from .holds import HoldTimer
from .line import Line
from .loans import is_owed, workers_to_recall
from .recalls import Loan, recall
from .survey import worker_claimant
from .turns import Standing, places
from .wants import Pool, Site, Want, job_key, want_key

__all__ = [
    "Decision",
    "HoldTimer",
    "Line",
    "Loan",
    "Pool",
    "Site",
    "Standing",
    "Want",
    "allocate",
    "is_owed",
    "job_key",
    "places",
    "recall",
    "want_key",
    "worker_claimant",
    "workers_to_recall",
]
