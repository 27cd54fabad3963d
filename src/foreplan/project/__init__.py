"""The public API, and the wiring of the components behind it.

A few words recur here. A *stream* is one plan within a run, with all its versions: the run's own plan (whose
id is "") or a child plan. A *pin* is a hash of a tool or setting that an approval depends on (`pins.py`). A
run's *family* is its name without the number that `--again` adds (`naming.py`). A run's *target* is the
database, account or cluster that its variables select (`targets.py`). A *replica* is one of several
processes, each with its own copy of the plan files, that share a Postgres journal.
"""
