"""A short campaign against three replicas, and against replicas that were broken on purpose."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks/crash_replicas.py"

# A takeover moves the run's lease, but its old owner's token goes on being accepted.
NO_FENCE = """
import itertools
from foreplan.journal.postgres.owners import Owners
execute, ticks = Owners._execute, itertools.count()
def spare_the_tenure(self, sql, *values):
    sql = "DELETE FROM leases WHERE tenure = ?" if "DELETE FROM tenures" in sql else sql
    return execute(self, sql, *values)
Owners._execute = spare_the_tenure
Owners.news = lambda self: next(ticks)"""

TRUSTS_ABSENT = """
from foreplan.engine import takeover
takeover.under_way = lambda recorder, node: None"""


def campaign(*options):
    done = subprocess.run([sys.executable, SCRIPT, *options], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.usefixtures("postgres")
class TestCampaign:
    def test_no_fault_repeats_loses_or_hides_an_effect(self):
        figures = campaign("--faults", "16")
        assert figures["breach"] is None
        assert all(figures[what] for what in ("kills", "pauses", "partitions", "restarts", "once effects"))

    @pytest.mark.parametrize(
        ("fault", "breach"),
        [(NO_FENCE, "unfenced"), (TRUSTS_ABSENT, "repeated")],
        ids=["no fence", "trusts absent"],
    )
    def test_it_catches_a_fault(self, fault, breach):
        # It ends at the first breach, which may take several pauses.
        figures = campaign("--faults", "40", "--only", "aimed pauses", "--sabotage", fault)
        assert (figures["breach"] or "").startswith(breach), figures
