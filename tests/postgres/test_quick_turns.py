"""Turns that are opened ahead, in the flight of the commit before them."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.runs import plan, step, wait_until

from foreplan.core import events as ev
from foreplan.errors import JournalLost
from foreplan.journal.postgres import session
from foreplan.journal.postgres.connection import Connection

HELD = "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory'"
HELD += " AND datname = current_database()"


class Owner:
    """Owns a run, and has taken enough turns that the next is open already."""

    def __init__(self, site):
        project = site.project(journal=site.linked, lease="1h")
        project.approve(work := plan(step("a", ask="Well?")), by="ann")
        project.run(work, id="r")
        self.store, self.other = project._components.journal, site.project("there", lease="1h")
        self.run, self.lease = self.store.load("r"), self.store.own("r")
        self.news = self.store.news()
        for _ in range(session.STREAK + 2):
            self.turn()
        wait_until(lambda: site.sql(HELD) != "0")

    def turn(self, text="", before_commit=lambda: None):
        with self.store.turn():
            if (news := self.store.news()) != self.news:
                self.news = news
                self.store.catch_up(self.run)
            self.store.append(self.run, ev.Noted(step="", text=text))
            before_commit()

    def history(self):
        events = self.other._components.journal.events("r")
        told = (it.text if type(it) is ev.Noted else type(it) is ev.Answered and "answer" for it in events)
        return list(filter(None, told))


@pytest.fixture
def owner(site, monkeypatch):
    monkeypatch.setattr(session, "QUICK", math.inf)
    owner = Owner(site)
    yield owner
    owner.lease.release()


def test_a_quick_turn_takes_one_round_trip(owner, monkeypatch):
    flights, send = [], Connection.send
    monkeypatch.setattr(
        Connection, "send", lambda *args: flights.append(threading.get_ident()) or send(*args)
    )
    for text in "abc":
        owner.turn(text)
    assert flights.count(threading.get_ident()) == 3  # earlier tests leave heartbeats that have yet to end
    assert owner.history() == [*"abc"]


def test_an_answer_gets_in_between_two_quick_turns(site, owner):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(owner.other.answer, "r", "a", "yes")
        wait_until(lambda: site.sql(f"{HELD} AND NOT granted") != "0")
        owner.turn("before")
        answer.result()
    owner.turn("after")
    assert owner.history() == ["before", "answer", "after"]


def test_a_turn_that_does_not_come_holds_nobody_up(owner, monkeypatch):
    """The owner's thread is busy meanwhile, as it is under a tool that blocks."""
    monkeypatch.setattr(session, "QUICK", 0)
    owner.other.answer("r", "a", "yes")
    owner.turn("late")
    assert owner.history() == ["answer", "late"]


def test_a_late_turn_does_not_trust_what_was_read_ahead(site, owner, monkeypatch):
    monkeypatch.setattr(session.Server, "_sweep_soon", lambda _: None)
    site.link.cut()
    owner.other.answer("r", "a", "yes")
    monkeypatch.setattr(session, "QUICK", 0)
    owner.turn("late")
    assert owner.history() == ["answer", "late"]


def test_the_owners_other_transactions_do_not_wait_for_its_next_turn(site, owner):
    with owner.store.transaction():
        owner.store.append(owner.run, ev.Noted(step="", text="between"))
    assert (owner.history(), site.sql(HELD)) == (["between"], "0")


def test_a_turn_that_was_opened_ahead_is_fenced(site, owner):
    def depose():
        # A server that has only just started lets no lease lapse.
        wait_until(lambda: site.sql("SELECT pg_postmaster_start_time() < now() - interval '1 s'") == "t")
        site.link.cut()
        site.sql("UPDATE foreplan.tenures SET expires = now() - interval '1 hour'")
        site.project("next", lease="1s")._components.journal.own("r").release()

    with pytest.raises(JournalLost, match="Nothing was recorded"):
        owner.turn("deposed", depose)
    assert owner.history() == []
