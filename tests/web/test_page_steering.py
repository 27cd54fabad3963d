"""Lists, waits, agents, undo and shipping, from the page in Chromium."""

import json

from playwright.sync_api import expect
from support.repos import commit, git, make_repo

from foreplan import Project

CHASE = """
    ### late
    - value: `['A1', 'B2', 'D4', '<b>C3']`

    ### mail: Send a reminder
    - for_each: `steps.late`
    - tool: send
    - args: `{"to": "{{ item }}"}`
    - confirm: yes

    ### reply
    - needs: mail
    - wait: 14d
    - signal: paid

    ### look
    - run: `echo x >> looked`
    - effect: idempotent

    ### sign
    - ask: Signed?
    - approvers: ann
"""


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_a_list_is_one_node_whose_gates_are_answered_together(served, page):
    served.plan(CHASE)
    page.goto(f"{served.address}#run={served.start()}")
    expect(page.locator(".gates > li")).to_have_count(4)
    expect(page.locator(".gates")).to_contain_text('"<b>C3"')
    expect(page.locator(".node")).to_have_count(5)
    expect(page.locator(".node.waiting[data-step=mail] b")).to_have_attribute("data-tally", "0/4")
    restricted = page.locator(".prompt", has_text="Signed?")
    expect(restricted).to_contain_text("for ann")
    expect(restricted.get_by_role("button")).to_have_count(0)

    page.get_by_role("link", name="mail.A1").click()
    expect(page.locator(".panel .evidence")).to_contain_text("D4")
    press(page.locator(".gates > li", has_text="mail.A1"), "Confirm")
    expect(page.get_by_role("button", name="Confirm all 3")).to_be_visible()

    def overtake(route):
        with Project(served.root) as project:
            project.answer("job", "mail.D4", True, by="bob")
        route.continue_()

    page.route("**/api/answer_all*", overtake)
    press(page, "Confirm all 3")
    expect(page.locator("#outcomes")).to_contain_text("1 of 3 had changed or been answered")
    expect(page.locator(".node.done[data-step=mail] b")).to_have_attribute("data-tally", "4/4")
    assert sorted(served.sent()) == ["<b>C3", "A1", "B2", "D4"]
    page.locator(".node[data-step=mail]").click()
    page.locator("[data-item='mail.B2']").click()
    expect(page.locator(".panel")).to_contain_text('"B2"')
    expect(page.locator(".panel").get_by_role("button", name="Redo")).to_have_count(0)

    page.get_by_label("Its data").fill("{amount")
    press(page, "Send the signal")
    expect(page.get_by_text("The data is not JSON")).to_be_visible()
    page.get_by_label("Its data").fill('{"amount": 12}')
    press(page, "Send the signal")
    page.locator(".node.done[data-step=reply]").click()
    expect(page.locator(".panel pre").first).to_contain_text('"amount": 12')
    page.locator(".node[data-step=look]").click()
    expect(page.locator(".panel")).to_contain_text("echo x")
    press(page, "Redo")
    served.until(lambda: (served.root / "looked").read_text() == "x\nx\n")


def test_a_batch_is_confirmed_at_once_and_a_run_is_undone_as_shown(served, page):
    steps = """
        ### make
        - run: `touch "$NAME"`
        - args: `{"NAME": "{{ inputs.name }}"}`
        - undo: `rm "$NAME"`
        - confirm: yes

        ### tell
        - run: true
        - needs: make
    """
    path = served.plan(steps, head="## Inputs\n- name: A file.")
    served.write("rows.csv", "name\none\ntwo\n")
    served.foreplan("run", path, "--inputs", "rows.csv", "--yes")
    page.goto(served.address)
    press(page, "Confirm all 2")
    expect(page.locator(".row .state.done")).to_have_count(2)
    page.locator(".row", has_text='"one"').click()
    page.get_by_role("link", name="Undo…").click()
    expect(page.locator("section", has_text="Keeps")).to_contain_text('"one"')
    expect(page.locator("section", has_text="Cannot undo")).to_contain_text("tell")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    run = page.locator("h1").inner_text().removeprefix("Undo ")
    seen = served.get("undo", run=run)["digest"]
    assert "has changed" in served.post("undo", run=run, force=True, digest=seen)["error"]
    page.get_by_role("link", name="Undo that too").click()
    press(page, "Undo 1 effect")
    expect(page.locator("h1 .state")).to_have_text("undone")
    assert [(served.root / name).exists() for name in ("one", "two")] == [False, True]


def test_an_agent_is_watched_and_told_and_its_branch_is_shipped_and_followed_up(served, page, tmp_path):
    script = "if grep -q 'Use teal'; then echo teal > a.txt; else echo 'Mixing <paint>' >&2; sleep 600; fi"
    agent = f"[agents.a]\ncommand = {json.dumps(['sh', '-c', script])}"
    planner = f"[agents.p]\ncommand = {json.dumps(['cat', str(served.root / 'reply.txt')])}"
    served.configure(f'[roles]\nexecutor = "a"\nplanner = "p"\n{agent}\n{planner}')
    check = "until test -f {0}/go; do sleep 0.02; done; grep teal a.txt"
    served.plan(f"### paint: Paint it\n- writes: a.txt\n- check: `{check.format(served.root)}`")
    served.plan("### more\n- run: `touch b.txt`\n- writes: b.txt\n", name="sequel", file="reply.txt")
    make_repo(served.root)
    git(tmp_path, "init", "-q", "--bare", remote := tmp_path / "remote.git")
    for words in (("config", "user.name", "Ada"), ("config", "user.email", "ada@example.com")):
        git(served.root, *words)
    git(served.root, "remote", "add", "origin", remote)
    git(served.root, "push", "-qu", "origin", "main")
    served.configure(f'[roles]\nexecutor = "a"\nplanner = "p"\n{agent}\n{planner}')

    page.goto(f"{served.address}#run={served.start()}&step=paint")
    expect(page.locator(".latest")).to_have_text("Mixing <paint>")
    page.get_by_label("A message for its agent").fill("Use teal")
    press(page, "Tell the agent")
    expect(page.locator(".queue .running")).to_contain_text("checking")
    served.write("go", "")
    expect(page.locator(".queue .done")).to_contain_text("paint")
    expect(page.get_by_label("A message for its agent")).to_have_count(0)

    press(page, "Prepare to ship")
    expect(page.locator("section", has_text="ready to push")).to_contain_text("Paint it")
    commit(served.root, {"other.txt": "x"})
    git(served.root, "push", "-q")
    press(page, "Push to origin")
    expect(page.locator("#outcomes")).to_contain_text("nothing was pushed")
    assert git(remote, "branch", "--list", "foreplan/*") == ""
    expect(page.get_by_text(git(served.root, "rev-parse", "--short=8", "main"))).to_be_visible()
    press(page, "Push to origin")
    expect(page.locator("#outcomes")).to_contain_text("is pushed")
    assert git(remote, "show", "foreplan/job:a.txt") == "teal"

    page.get_by_label("What else should be true").fill("There is a b.")
    press(page, "Plan a follow-up")
    expect(page.locator("h1")).to_have_text("The sequel")
    expect(page.get_by_text("adds to the branch foreplan/job")).to_be_visible()


def test_a_check_that_stops_shipping_is_shown_and_can_be_waived(served, page):
    served.configure('[workspace]\ncheck = "test ! -f frozen"')
    served.plan("### add\n- run: `touch a.txt`\n- writes: a.txt\n")
    make_repo(served.root)
    git(served.root, "config", "user.name", "Ada")
    git(served.root, "config", "user.email", "ada@example.com")
    served.configure('[workspace]\ncheck = "test ! -f frozen"')
    served.reaches("done", served.start())
    commit(served.root, {"frozen": ""})
    page.goto(f"{served.address}#run=job")
    press(page, "Prepare to ship")
    expect(page.get_by_text("cannot be shipped")).to_be_visible()
    page.get_by_label("Waive").check()
    press(page, "Prepare again")
    expect(page.locator("section", has_text="ready to merge")).to_contain_text("git merge --ff-only")


def test_a_number_is_confirmed_with_every_digit_that_the_tool_will_get(served, page):
    amounts = "[1.000000000000000001, 99999999999999.99, 12345678901234567891, 0.1]"
    served.plan(f'### pay\n- tool: send\n- args: `{{"to": {amounts}}}`\n- confirm: yes\n')
    page.goto(f"{served.address}#run={served.start()}")
    expect(page.locator(".prompt dd")).to_have_text(f"[ {amounts[1:-1]} ]")
