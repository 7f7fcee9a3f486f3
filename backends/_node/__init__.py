"""What runs on a member's machine, whichever backend started it.

A keeper is the process beside a member that bounds its log, stops it, and records how it ended.
`local`, `_remote` and `yarn` each have a short one that is built from these modules. They differ
only in how they learn what to run, how they are told to stop, and where the exit status goes.

All here needs only the standard library, runs on Python 3.9, and may travel as part of a
`standalone` program.
"""
