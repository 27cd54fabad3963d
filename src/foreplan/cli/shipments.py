"""Shipping at the command line: what will be pushed, the question, and how it went."""

from collections.abc import Sequence

from foreplan import Project, RunResult
from foreplan.cli.driving import Driver
from foreplan.cli.layout import MARKS, hanging, labelled
from foreplan.cli.output import FAILED, REFUSED, WAITING, Line, complain, say, say_all, tell
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.plan.words import command, listing
from foreplan.views.shipping import Shipment
from foreplan.views.usage import spending
from foreplan.views.wording import count

MOST_LISTED, LONGEST_DIFF = 50, 200  # lines; --json has them all


def send(
    project: Project,
    run: str,
    yes: bool,
    onto: str | None = None,
    waive: Sequence[str] = (),
    by: str | None = None,
) -> Shipment:
    driver, shown = Driver(project), False

    async def confirm(shipment: Shipment) -> bool:
        nonlocal shown
        shown, screen = True, driver.screen
        driver.progress.doing("")
        (screen.show if screen.attended else say_all)(view(shipment))
        return yes or (screen.attended and await driver.asker.agrees("Push?"))

    work = project.aship(run, onto=onto, waive=waive, confirm=confirm, by=by, progress=driver.progress.doing)
    try:
        shipment = driver.drive(work)
    except KeyboardInterrupt:
        tell("Go on with: ", (command("ship", run), "bold"))
        raise
    say_all([*([] if shown else view(shipment)), [], *_outcome(shipment)])
    return shipment


def after_run(project: Project, yes: bool, result: RunResult) -> tuple[int, dict[str, Json]]:
    """For --ship: the exit code, and what --json gains."""
    if result.state != "done":
        say("\nOnce it is done, ship it with: ", (command("ship", result.run), "bold"))
    elif result.branch is None:
        say("\nIt changed no files in git, so there is nothing to ship.")
    else:
        try:
            shipment = send(project, result.run, yes)
        except ForeplanError as error:  # the run's own result must still be given
            return REFUSED, {"shipment": None, "error": complain(error)}
        return exit_code(shipment), {"shipment": shipment.to_dict()}
    return 0, {"shipment": None}


def exit_code(shipment: Shipment) -> int:
    return {"failed": FAILED, "waiting": WAITING}.get(shipment.state, 0)


def view(shipment: Shipment) -> list[Line]:
    lines: list[Line] = [[]]
    if shipment.commit:
        size = f"{count(len(shipment.commits), 'commit')}, {count(len(shipment.files), 'file')}"
        lines.append([(shipment.branch, "bold"), f" on {shipment.base} ({shipment.base_commit[:8]}): {size}"])
        lines += _some([["  ", (f"{it.id[:8]} ", "yellow"), it.subject] for it in shipment.commits])
        lines += _row("Files", listing(shipment.files, MOST_LISTED))
    for resolution in shipment.resolutions:
        lines += _row("Resolved", f'{listing(resolution.files)}, in "{resolution.subject}"')
        styles = {"+": "green", "-": "red"}
        diff: list[Line] = [["    ", (it, styles.get(it[:1], "dim"))] for it in resolution.diff.splitlines()]
        lines += _some(diff, LONGEST_DIFF)
    if shipment.checks:
        passed = sum(check.ok for check in shipment.checks)
        failed = f", {len(shipment.checks) - passed:,} failed" * (passed < len(shipment.checks))
        lines += _row("Checks", f"{passed:,} passed{failed}, on {(shipment.commit or '')[:8]}")
    lines += _some([line for flag in shipment.flags for line in _row("Flag", flag)])
    lines += [line for note in shipment.notes for line in _row("Note", note)]
    lines += _row("Before", shipment.previous or "")
    if shipment.commit:
        lines += _row("Cost", spending(shipment.usage))
    if shipment.commit and shipment.remote and not shipment.reason:
        lines += _row("Push", f"{shipment.remote_branch} to {shipment.remote} ({shipment.remote_url})")
        new = shipment.repository and f"a new one at {shipment.repository}, into {shipment.base}"
        lines += _row("Pull req.", (shipment.url if shipment.pull_request else new) or "")
    return lines if len(lines) > 1 else []


def _outcome(shipment: Shipment) -> list[Line]:
    said = {
        "ready": "is ready to merge",
        "waiting": f"is ready, and {shipment.reason}",
        "shipped": f"is pushed to {shipment.remote}",
        "merged": f"has nothing to ship: {shipment.reason}",
        "failed": "cannot be shipped",
    }[shipment.state]
    mark, style = MARKS[shipment.state if shipment.state in ("failed", "waiting") else "done"]
    lines: list[Line] = [[(f"{mark} ", style), (shipment.branch, "bold"), f" {said}"]]
    if shipment.state == "failed":
        lines += hanging(["  "], shipment.reason)
    if shipment.state == "shipped" and shipment.url:
        lead = "Pull request: " if shipment.pull_request else "Open the pull request at: "
        lines.append([f"  {lead}", (shipment.url, "bold")])
    lines += [["    ", (remedy, "bold")] for remedy in shipment.remedies]
    return lines


def _row(label: str, text: str) -> list[Line]:
    return labelled(label, text, indent=12)


def _some(lines: list[Line], most: int = MOST_LISTED) -> list[Line]:
    more: Line = [(f"  … and {len(lines) - most:,} more lines; --json has them all", "dim")]
    return lines if len(lines) <= most else [*lines[:most], more]
