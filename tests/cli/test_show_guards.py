"""`show` leaves out nothing that narrows a guard or feeds a check."""

HEAD = """\
## Inputs
- env: Where to.
  - choices: staging, prod

## Assumptions
- The host is up.
  - check: `test -n "$HOST"`
  - args: `{"HOST": "db1"}`
  - affects: copy
  - else: hold
  - timeout: 5m

## Acceptance
- args: `{"TARGET": "{{ inputs.env }}"}`
- check: `test -d "$TARGET"`
"""


def test_scopes_arguments_choices_and_a_short_timeout_are_shown(cli):
    cli.plan("### copy\n- run: `true`\n- effort: 3h\n- timeout: 10m\n\n### drop\n- run: `true`", head=HEAD)
    shown = " ".join(cli("show", "p.md").out.split())
    for words in (
        'env (one of "staging", "prod")',
        'args: {"HOST": "db1"}',
        "affects only: copy",
        "else: hold for up to 5m",
        'args: {"TARGET": "{{ inputs.env }}"}',
        "timeout: 10m, which is shorter than its effort",
    ):
        assert words in shown
