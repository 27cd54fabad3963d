"""Batches: one run for each row, on one approval.

`recording` puts every row in the journal before the first starts. `driving` gives each row its turn, in a
process that owns the batch. A row gets its run in the transaction that makes the run, so it never gets two.
A batch stays open, for `resume_all` to finish, until every row has had its turn or a person drops the rest.
"""

from foreplan.project.batches.driving import GivenRows, Watch, resume_all, run_batch
from foreplan.project.batches.recording import cancel

__all__ = ["GivenRows", "Watch", "cancel", "resume_all", "run_batch"]
