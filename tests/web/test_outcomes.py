"""Whatever a person does on the page, they see what came of it, and lose nothing that they typed."""

from playwright.sync_api import expect
from support.repos import commit, make_repo

from foreplan import Project

SEND = '### offer: Send the offer\n- tool: send\n- args: `{"to": "ann"}`\n'


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def script_planner(served, first):
    served.configure(f'[roles]\nplanner = "p"\n[agents.p]\ncommand = ["sh", "-c", "{first}; cat reply.txt"]')


def outcomes(page):
    return page.locator("#outcomes")


def test_a_revision_of_an_unapproved_plan_shows_what_it_drops(served, page):
    script_planner(served, f"cat > {served.root.parent}/brief.txt")
    looks = "".join(f"### s{n}\n- run: true\n- undo: true\n- check: true\n" for n in range(26))
    path = served.plan(f"{looks}<!-- Ann asked for this. -->\n{SEND}- confirm: yes\n")
    served.plan(looks + SEND, file="reply.txt")
    make_repo(served.root)
    page.goto(f"{served.address}#plan={path}")
    effects = page.locator("section", has=page.get_by_role("heading", name="Effects"))
    expect(effects.locator("li", has_text="irreversible")).to_contain_text("Send the offer")
    expect(effects.get_by_role("button", name="Show more")).to_be_visible()

    page.get_by_label("What should change").fill("Not on a Friday.")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("would leave out what you typed")
    page.locator(".node[data-step=s3]").click()
    page.reload()
    expect(page.locator(".node.selected")).to_have_attribute("data-step", "s3")
    press(page, "Reject")
    expect(page.locator(".decision")).to_contain_text("rejected the plan: Not on a Friday.")
    page.get_by_label("What should change").fill("Be quicker.")
    press(page, "Ask for a revision")
    changes = page.locator("section", has_text="Changes since the version that was sent back")
    expect(changes.locator("blockquote")).to_have_text("Be quicker.")
    expect(changes.get_by_role("alert")).to_contain_text('"offer"')
    expect(changes.locator(".diff")).to_contain_text("confirm")
    assert "Not on a Friday." in (served.root.parent / "brief.txt").read_text()
    assert "<!-- Ann asked for this. -->\n### " in (served.root / path).read_text()

    press(page, "Try the checks")
    expect(page.get_by_role("heading", name="Tried checks")).to_contain_text(", on ")
    expect(page.get_by_text("The code has changed since")).to_have_count(0)
    commit(served.root, {"new.txt": "x"})
    page.reload()
    expect(page.get_by_text("The code has changed since")).to_be_visible()


def test_answers_mean_what_they_do_on_the_terminal_and_none_is_lost(served, page):
    asks = "".join(f"### {id}\n- ask: Say {id}?\n" for id in ("sure", "name", "late"))
    served.plan(f"{asks}{SEND}- confirm: yes\n### other\n- run: true\n- confirm: yes\n")
    served.start()
    served.reaches("waiting")
    page.goto(served.address)

    def prompt(text):
        return page.locator(".prompt", has_text=text)

    prompt("Say late").get_by_label("Your answer").fill("my long reply")
    prompt("Say name").get_by_label("Your answer").fill("only on Monday")
    press(prompt("Say name"), "Yes")
    expect(prompt("Say name")).to_contain_text("would leave out what you typed")
    prompt("Say sure").get_by_label("Your answer").fill("  ")
    press(prompt("Say sure"), "Answer")
    expect(prompt("Say sure")).to_contain_text("The answer is empty")
    prompt("Say sure").get_by_label("Your answer").fill("Yes")
    press(prompt("Say sure"), "Answer")
    expect(prompt("Say sure")).to_have_count(0)
    page.get_by_role("link", name="job", exact=True).first.click()
    expect(page.locator("h1 .state")).to_have_text("waiting")
    expect(prompt("Say name").get_by_label("Your answer")).to_have_value("only on Monday")
    assert served.status().steps["sure"].output is True

    with Project(served.root) as project:
        project.answer("job", "late", "theirs", by="bob")
        expect(outcomes(page)).to_contain_text("was not sent: my long reply")

        def overtake(route):
            project.answer("job", "offer", True, by="bob")
            expect(prompt("Send the offer")).to_have_count(0)
            route.continue_()

        page.route("**/api/answer*", overtake, times=1)
        press(prompt("Send the offer"), "Refuse")
        expect(outcomes(page)).to_contain_text("already answered, by bob")
        expect(outcomes(page)).not_to_contain_text("You refused")
    served.until(lambda: served.sent() == ["ann"] and served.status().state != "running")

    page.goto(served.address + "#")
    tools = (served.root / "tools.py").read_text()
    served.write("tools.py", "def broken(")
    press(prompt("true"), "Confirm")
    expect(outcomes(page)).to_contain_text("recorded, but the run cannot go on")
    expect(prompt("Stopped")).to_contain_text("tools.py")
    expect(resume := prompt("Stopped").get_by_role("button", name="Resume")).to_be_visible()
    served.write("tools.py", tools)
    resume.evaluate_all("all => all.forEach((it) => it.click())")  # the server may have gone on by itself
    served.until(lambda: served.status().steps["other"].state == "done")


def test_a_crash_and_a_failure_are_settled_with_the_call_in_sight(served, page):
    served.plan("### pay: Pay Ann\n- run: `echo $$ >> paid; kill -9 $PPID`\n", name="crash")
    served.foreplan("run", "plans/crash.md", "--yes")
    page.goto(served.address)
    expect(page.locator(".prompt")).to_contain_text("killed or crashed")
    press(page, "Resume")
    expect(page.locator(".prompt .call")).to_contain_text("echo $$ >> paid")

    served.plan(f"{SEND}- check: `test -f ok`\n- retries: 0\n")
    served.start()
    page.locator(".prompt", has_text="The job").get_by_role("link", name="Open").click()
    page.get_by_role("link", name="Look and settle").click()
    expect(page.locator(".panel .call")).to_contain_text("It holds a receipt")
    expect(page.locator(".panel .choice")).to_contain_text("repeat only its checks")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    press(page, "Retry what failed")
    expect(outcomes(page)).to_contain_text("tried again")
    expect(page.locator(".panel .entry", has_text="retry")).to_have_count(1)
    expect(page.locator("h1 .state")).to_have_text("failed")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel run")
    expect(outcomes(page)).to_contain_text("is cancelled")
    expect(page.locator("h1 .state")).to_have_text("cancelled")
    expect(page.get_by_role("button", name="retry")).to_have_count(0)
    assert served.sent() == ["ann"]
    with Project(served.root) as project:
        assert project.report("job").recoveries["person"] == 0


def test_each_step_has_an_address_and_reads_as_git_and_a_terminal_show_it(served, page):
    script_planner(served, f"until test -f {served.root.parent}/go; do sleep 0.02; done")
    served.write("old.txt", "a\nb\nc\n")
    served.write("q.sql", "-- why\nselect 1;\n")
    served.write("noisy.sh", r"printf '10%%\r\033[K\033[1;32m100%%\033[0m\n\033[?25h'; exit 1")
    edit = "### edit\n- run: `mv old.txt new.txt; echo 'select 1;' > q.sql`\n- writes: *.txt, q.sql\n"
    served.plan(
        f"<!-- Mine -->\n{edit}### noisy\n- run: `sh noisy.sh`\n- effect: read\n- retries: 0\n- needs: edit\n"
    )
    served.plan(f"{edit}### calm\n- run: `echo calm`\n- effect: read\n", file="reply.txt")
    make_repo(served.root)
    page.goto(f"{served.address}#run={served.start()}&step=edit")
    expect(page.locator("section", has_text="At work")).to_contain_text("Revise the plan")
    expect(page.locator(".panel .diff .minus")).to_have_text("--- why")
    expect(page.locator(".panel .diff")).to_contain_text("rename to new.txt")
    page.evaluate(
        "for (const id of ['noisy', 'edit']) document.querySelector(`.row[data-step=${id}]`).click()"
    )
    expect(page.locator(".panel .diff")).to_be_visible()
    (served.root.parent / "go").touch()
    page.get_by_role("link", name="Review").click()
    press(page, "Approve")
    expect(page.locator("h1 .state")).to_have_text("done")
    assert all(word in (served.root / "plans/job.md").read_text() for word in ("<!-- Mine -->", "calm"))
    press(page, "Activity")
    page.locator(".story").get_by_role("link", name="noisy").first.click()
    page.reload()
    expect(page.locator(".panel")).to_contain_text("removed by a revision")
    log = page.locator(".panel pre:has(.ansi)")
    expect(log.locator(".ansi.good.bold")).to_have_text("100%")
    assert log.inner_text().strip() == "100%"
    expect(page.locator("main")).not_to_contain_text("{1b}")


def test_the_inbox_hides_no_plan_and_keeps_a_batch_in_order(served):
    served.plan("### a\n- run: true\n", name="deploy")
    served.reaches("done", served.start("plans/deploy.md"))
    served.plan(SEND, file="plans/deploy/rollback.md")
    path = served.plan(
        SEND.replace("ann", "{{ inputs.to }}") + "- confirm: yes\n", head="## Inputs\n- to: Whom."
    )
    names = [f"person {n}" for n in range(12)]
    served.write("rows.csv", "\n".join(["to", *names]))
    served.foreplan("run", path, "--inputs", "rows.csv", "--yes")
    news = next(served.news())
    assert "plans/deploy/rollback.md" in [plan["path"] for plan in news["plans"]]
    assert [it["args"]["to"] for run in news["runs"] for it in run["prompts"]] == names
