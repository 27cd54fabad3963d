"""The variables that a command depends on."""

import pytest

from foreplan.plan.shell import mentions, variables


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ('rm "./$ENV/table" ${A:-$B} ${#C} $1 $? $$', "ENV A B C"),
        ('awk \'{print $NF}\' \\$A "\\$B" "it\'s $C" # $D', "C"),
        ("x=$(cat `ls $A`); echo $x $((N + 1))", "A N"),
        ("for ENV in $ALL; do read -r ROW; echo $ENV $ROW; done", "ALL"),
        ("ENV=${ENV:-staging}; echo $ENV", "ENV"),
        ("ENV=test ./deploy $ENV", "ENV"),
        ("psql <<EOF\nselect '$A', \\$B\nEOF\ncat <<'EOF'\n$C\nEOF\necho $D", "A D"),
        ("case $A in (x|$B) echo $C;; esac", "A B C"),
        ('echo "$A', "A"),
    ],
)
def test_variables_are_those_that_come_from_outside(command, expected):
    assert variables(command) == tuple(expected.split())


def test_a_variable_may_be_named_for_another_program():
    assert mentions("""python -c 'print(os.environ["FOREPLAN_OUTPUT"])'""", "FOREPLAN_OUTPUT")
    assert not mentions("echo $FOREPLAN_OUTPUT_DIR", "FOREPLAN_OUTPUT")
