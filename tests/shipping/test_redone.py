"""A step that is redone leaves its first commit on the branch."""

from support.repos import commit
from support.shipping import adds

FRENCH = 'if grep -q French "$1/a.brief"; then echo salut; else echo hi; fi >a.txt'


def writes(name, **fields):
    return {"id": name, "title": name, "writes": [f"{name}.txt"], "check": [f"test -s {name}.txt"], **fields}


def test_both_commits_ship_and_a_later_step_may_find_nothing_to_change(team):
    team.script(a=FRENCH, b="echo hi >b.txt")
    team.add_remote()
    team.run(writes("a"), writes("b", needs=["a"], retries=0))
    team.project.redo("work", "a")
    team.project.tell("work", "a", "In French")
    assert team.project.resume("work").state == "done"
    assert "has landed once" in team.brief("b")
    assert [id for id, _ in team.project.watch("work").landed()] == ["a", "b", "a"]

    commit(team.folder, {"new.txt": "new\n"})
    team.git("push")
    team.follow(adds("c"))
    shipment = team.project.ship("work")
    assert (shipment.state, [it.subject for it in shipment.commits]) == ("shipped", ["a", "b", "a", "Do c"])
    assert team.git("show", f"{team.on_remote()}:a.txt") == "salut"


def test_a_redone_step_that_ignores_its_message_goes_to_the_reviewer(team):
    team.script(a="echo hi >a.txt", reviewer="""echo '{"ok": false, "findings": ["Still English"]}'""")
    team.run(writes("a", retries=0))
    team.project.redo("work", "a")
    team.project.tell("work", "a", "In French")
    result = team.project.resume("work")
    assert result.state == "failed" and "Still English" in result.steps["a"].reason
