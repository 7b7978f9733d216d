"""`fabctl serve`: the core behind HTTP. It keeps jobs and verdicts, and decides nothing about a fabric itself.

`routes` and the pages call the use cases of `reading` and `changes`, which check the caller's role. `worker` runs the
jobs and the checks.
"""
