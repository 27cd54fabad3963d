"""Recurring runs: one for each period, whatever the clocks do."""

import time
from datetime import datetime

import pytest
from support.runs import plan, step

from foreplan import ForeplanError, Project, tool
from foreplan.plan import periods
from foreplan.plan.periods import period_at


@pytest.fixture
def clock(monkeypatch):
    """Sets the moment at which runs are asked for, and the machine's time zone."""

    def set_clock(moment, zone="UTC0"):
        monkeypatch.setenv("TZ", zone)
        time.tzset()
        monkeypatch.setattr(periods, "now", datetime.fromisoformat(moment).timestamp)
        return periods.now()

    yield set_clock
    monkeypatch.undo()
    time.tzset()


LONDON, INDIA, TOKYO = "GMT0BST,M3.5.0/1,M10.5.0", "IST-5:30", "JST-9"
HAVANA = "CST5CDT,M3.2.0/0,M11.1.0/1"  # its clocks change at midnight


@pytest.mark.parametrize(
    ("every", "moment", "zone", "name", "hours"),
    [
        ("day", "2027-03-28T00:30Z", LONDON, "2027-03-28", 23),
        ("day", "2027-03-28T23:30Z", LONDON, "2027-03-29", 24),
        ("day", "2027-10-31T23:30Z", LONDON, "2027-10-31", 25),
        ("day", "2027-03-14T12:00Z", HAVANA, "2027-03-14", 23),
        ("day", "2027-11-07T05:30Z", HAVANA, "2027-11-07", 25),
        ("hour", "2027-10-31T00:30Z", LONDON, "2027-10-31T0000Z", 1),
        ("hour", "2027-10-31T01:30Z", LONDON, "2027-10-31T0100Z", 1),
        ("hour", "2027-01-01T03:15Z", INDIA, "2027-01-01T0230Z", 1),
        ("week", "2027-01-03T23:59Z", LONDON, "2026-W53", 168),
        ("week", "2027-01-03T23:59Z", TOKYO, "2027-W01", 168),
        ("month", "2028-02-29T12:00Z", LONDON, "2028-M02", 29 * 24),
        ("month", "2027-12-31T23:59Z", LONDON, "2027-M12", 31 * 24),
    ],
)
def test_a_period_follows_the_local_clock(clock, every, moment, zone, name, hours):
    period = period_at(every, at := clock(moment, zone))
    assert (period.name, period.end - period.start) == (name, hours * 3600)
    assert period.start <= at < period.end and period_at(every, period.end).start == period.end


@pytest.fixture
def sent():
    return []


@pytest.fixture
def project(tmp_path, sent):
    @tool
    def send(to: str = "all") -> None:
        sent.append(to)

    with Project(tmp_path, tools=[send]) as project:
        yield project


def approved(project, path, *steps, **fields):
    plan(*steps, **fields).save(path)
    project.approve(path)
    return path


def test_the_same_line_runs_once_a_period_in_any_time_zone(project, tmp_path, clock, sent):
    file = approved(project, tmp_path / "p.md", step("a", "send"))
    seen = []
    for moment, zone in [("01T02", "UTC0"), ("01T23", "UTC0"), ("01T23", TOKYO), ("02T02", "UTC0")]:
        clock(f"2027-01-{moment}:00Z", zone)
        result = project.run(file, every="day")
        seen.append((result.run, result.joined))
    assert seen == [("p-2027-01-01", None), *[("p-2027-01-01", "ended")] * 2, ("p-2027-01-02", None)]
    with pytest.raises(ForeplanError, match="would repeat"):
        project.run(approved(project, tmp_path / "copy.md", step("a", "send")), every="day")
    assert project.run(file, every="day", again=True).run == "p-2027-01-02-2"
    assert project.run(file, id="nightly", every="day").run == "nightly-2027-01-02"
    assert len(sent) == 4


@pytest.mark.parametrize("again", [False, True])
def test_nothing_starts_while_an_earlier_period_is_unfinished(project, tmp_path, clock, sent, again):
    file = approved(project, tmp_path / "p.md", step("a", "send", confirm=True))
    clock("2027-01-31T12:00Z")
    first = project.run(file, every="month").run
    assert project.run(file, every="month").joined == "unfinished"
    clock("2027-02-01T12:00Z")
    held = project.run(file, every="month", again=again)
    assert (held.state, held.waits_for, project.runs()) == ("waiting", first, [first])
    project.answer(first, "a", True)
    project.resume(first)
    assert project.run(file, every="month").run == "p-2027-M02"
    assert sent == ["all"]


def test_a_recurring_batch_runs_equal_rows_in_each_period(project, tmp_path, clock, sent):
    send = step("a", "send", args={"to": "{{ inputs.to }}"})
    gate = step("b", ask="Well?", when="inputs.to == 'bo'")
    file = approved(project, tmp_path / "p.md", send, gate, inputs=[{"name": "to"}])
    clock("2027-01-31T12:00Z")
    january = project.batch(file, [{"to": "ann", "month": 1}, {"to": "bo", "month": 1}], every="month")
    clock("2027-02-28T12:00Z")
    february = [{"to": "ann", "month": 2}, {"to": "bo", "month": 2}]
    held = project.batch(file, february, every="month")
    assert {row.result.waits_for for row in held.rows} == {january.rows[1].run} and len(sent) == 2
    project.cancel(january.rows[1].run)
    assert project.batch(file, february, every="month").counts["run_now"] == 1
    assert sorted(sent) == ["ann", "ann", "bo", "bo"]


def test_an_unknown_period_is_refused(project):
    with pytest.raises(ForeplanError, match="not 'year'"):
        project.run(plan(step("a", "send")), every="year")
