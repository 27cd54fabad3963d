"""One approved plan audits, fixes each finding in a lane of its own, and reviews the result."""

STEPS = """
    ### audit
    - role: researcher

    ### fix: Fix {{ item.id }}
    - for_each: `steps.audit`
    - writes: `src/**`

    ### review
    - role: reviewer
    - needs: fix
"""
AUDIT = """echo '[{"id": "a", "writes": ["src/a.py"]}, {"id": "b", "writes": "%s"}]'"""
# Each waits for the other, so they pass only side by side, and neither is told of the other's item.
FIX = """
    told '"id": "{0}"'; case $BRIEF in *src/{1}.py*) exit 9 ;; esac
    mark {0}; await {1}; mkdir -p src; echo fixed-{0} > src/{0}.py
"""
REVIEW = """told +fixed-a; told +fixed-b; echo '{"ok": true, "findings": []}'"""


def test_each_finding_gets_its_own_lane_and_commit(shop):
    fixes = {"fix.a": FIX.format("a", "b"), "fix.b": FIX.format("b", "a")}
    shop.plan(STEPS, audit=AUDIT % "src/b.py", review=REVIEW, **fixes)
    assert shop.run()["state"] == "done"
    assert sorted(shop.landed()) == ["fix.a", "fix.b"]
    assert sorted(shop.git("log --format=%s main..foreplan/work").splitlines()) == ["Fix a", "Fix b"]


def test_a_finding_cannot_widen_what_was_approved(shop):
    shop.plan(STEPS, audit=AUDIT % "src/../foreplan.toml", **{"fix.a": "mkdir -p src; echo a > src/a.py"})
    shop.run(code=1)
    assert "the step may write only src/**" in shop.step("fix.b")["reason"]
    assert shop.step("fix.b")["attempts"] == 0


def test_commits_are_told_apart_though_the_title_does_not_read_the_item(shop):
    fixes = {f"fix.{it}": f"mkdir -p src; echo fixed-{it} > src/{it}.py" for it in "ab"}
    shop.plan(STEPS.replace("{{ item.id }}", "it"), audit=AUDIT % "src/b.py", review=REVIEW, **fixes)
    shop.run()
    subjects = shop.git("log --format=%s main..foreplan/work").splitlines()
    assert sorted(subjects) == ["Fix it (a)", "Fix it (b)"]
