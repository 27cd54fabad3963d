"""The page, used in Chromium as a person would."""

import socket
import subprocess
import threading
from contextlib import suppress

from playwright.sync_api import expect

from foreplan import Project

GATED = """
    ### wait: Wait for the file
    - tool: wait_for
    - args: `{"file": "go"}`

    ### offer: Send the offer
    - tool: send
    - args: `{"to": 9007199254740993}`
    - needs: wait
    - confirm: yes
"""
SEND = '### offer: Send the offer\n- tool: send\n- args: `{"to": "ann"}`\n'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def run_state(page):
    return page.locator("h1 .state")


def test_a_plan_is_approved_watched_and_its_gate_answered(served, page):
    served.plan(GATED, head="Goal: Make an offer.")
    page.goto(served.address)
    page.get_by_role("link", name="Review").click()
    expect(page.locator(".goal")).to_have_text("Make an offer.")
    expect(page.locator(".node.critical")).to_have_count(2)
    effects = page.locator("section", has=page.get_by_role("heading", name="Effects"))
    expect(effects).to_contain_text("irreversible")
    expect(effects).to_contain_text("9007199254740993")  # which a double would round
    press(page, "Approve")
    press(page, "Start run")
    expect(page.locator(".node.running")).to_contain_text("wait")
    expect(page.locator(".bar.running")).to_have_count(1)
    expect(page.locator(".row[data-step=offer]")).to_contain_text("waits for wait")
    served.write("go", "")
    expect(run_state(page)).to_have_text("waiting")
    expect(page.locator(".prompt")).to_contain_text("9007199254740993")
    assert served.sent() == []
    press(page, "Confirm")
    expect(run_state(page)).to_have_text("done")
    assert served.sent() == ["9007199254740993"]
    page.get_by_role("button", name="Receipts").click()
    expect(page.get_by_text("confirmed by")).to_be_visible()
    press(page, "Activity")
    expect(page.locator(".story li", has_text="answered yes")).to_have_count(1)


def test_no_command_that_an_approval_covers_is_out_of_sight(served, page):
    served.configure('[workspace]\nsetup = "echo prepare"\ncheck = "echo landing"')
    path = served.plan("""
        ### look
        - run: `echo harmless`
        - effect: read

        ### sync
        - run: `echo again\u200f`
        - effect: idempotent

        ### code
        - writes: out.txt
        - check: `echo tested`
    """)
    page.goto(f"{served.address}#plan={path}")
    for command in ("prepare", "landing", "harmless", "tested", "again\\u{200f}"):
        expect(page.get_by_text(f"echo {command}", exact=True).first).to_be_visible()


def test_a_failed_step_is_retried_from_its_panel(served, page):
    served.plan("### look\n- run: `test -f go`\n- effect: read\n- retries: 0\n")
    page.goto(f"{served.address}#run={served.start()}")
    expect(run_state(page)).to_have_text("failed")
    served.write("go", "")
    page.locator(".node[data-step=look]").click()
    press(page, "Retry")
    expect(run_state(page)).to_have_text("done")


def test_an_undo_that_failed_is_settled_from_its_panel(served, page):
    steps = "### a\n- run: true\n- undo: touch back\n### b\n- run: true\n- undo: false\n- needs: a\n"
    steps += "### c\n- run: false\n- effect: read\n- retries: 0\n- needs: b\n"
    served.plan(steps, head="- on_failure: undo")
    page.goto(f"{served.address}#run={served.start()}")
    expect(run_state(page)).to_have_text("failed")
    page.locator(".node[data-step=b]").click()
    assert not (served.root / "back").exists()
    press(page, "If the effect is gone: done")
    expect(run_state(page)).to_have_text("undone")
    assert (served.root / "back").exists()


def test_approval_of_a_stale_digest_is_refused(served, page):
    path = served.plan(SEND)
    page.goto(f"{served.address}#plan={path}")
    seen = page.locator(".digest").inner_text()
    served.plan(SEND.replace("ann", "eve"))
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("The plan has changed")
    assert served.get("review", path=path)["approval"]["state"] == "awaited"
    press(page, "Show the latest")
    expect(page.locator(".digest")).not_to_have_text(seen)
    page.get_by_label("What should change").fill("Not to Eve.")
    press(page, "Reject")
    expect(page.locator(".decision")).to_contain_text("Not to Eve.")
    assert served.get("review", path=path)["approval"]["state"] == "rejected"


def test_a_plan_with_errors_is_drawn_but_cannot_be_approved(served, page):
    page.goto(served.address)
    expect(page.get_by_text("Nothing awaits you.")).to_be_visible()
    served.plan("### a\n- run: `true`\n- needs: b\n\n### b\n- tool: sned\n- needs: a, c\n")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("section", has_text="Errors")).to_contain_text('Did you mean "send"?')
    expect(page.locator(".node")).to_have_count(2)
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    page.goto(f"{served.address}#run=missing")
    expect(page.get_by_role("alert")).to_contain_text('There is no run "missing"')


def test_a_revision_is_reviewed_sent_back_and_approved(served, page):
    served.configure(planner=True)
    served.plan("### build\n- run: `false`\n- effect: read\n- retries: 0\n- check: `true`\n")
    served.plan("### build\n- run: `echo first`\n- effect: read\n", file="reply.txt")
    served.start()
    page.goto(served.address)
    page.get_by_role("link", name="Review").click()
    expect(page.locator(".diff .plus", has_text="echo first")).to_be_visible()
    expect(page.get_by_role("alert").filter(has_text="check")).to_be_visible()  # that it is lost comes first
    served.plan("### build\n- run: `echo second`\n- effect: read\n- check: `true`\n", file="reply.txt")
    page.get_by_label("What should change").fill("Keep the check.")
    press(page, "Ask for a revision")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("section", has_text="since the approved version")).to_contain_text("+   echo second")
    expect(page.locator("section", has_text="that was sent back")).to_contain_text("-   echo first")
    press(page, "Approve")
    expect(run_state(page)).to_have_text("done")
    assert (served.status().version, served.status().steps["build"].output) == (2, "second")


def test_a_child_plan_is_approved_and_joins_the_graph(served, page):
    served.configure(planner=True)
    served.plan("### part: Plan the rest\n- role: planner\n")
    served.plan(SEND, name="child", file="reply.txt")
    page.goto(f"{served.address}#run={served.start()}")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("h1")).to_contain_text("Child plan")
    press(page, "Approve")
    expect(page.locator(".node.done[data-step='part/offer']")).to_be_visible()
    expect(run_state(page)).to_have_text("done")
    assert served.sent() == ["ann"]
    assert [plan["path"] for plan in next(served.news())["plans"]] == ["plans/job.md"]


def test_markup_stays_text(served, page):
    markup = "<script>window.ran = 1</script><img src=x onerror=window.ran=1>"
    served.write("out.txt", f"{markup}\u202e")
    served.plan(
        f"### show: {markup}\n- run: `cat out.txt`\n\n### ok\n- ask: {markup}\n", head=f"Goal: {markup}"
    )
    page.goto(f"{served.address}#plan=plans/job.md")
    expect(page.locator(".goal")).to_have_text(markup)
    page.goto(f"{served.address}#run={served.start()}")
    page.locator(".node.done[data-step=show]").click()
    expect(page.locator(".panel pre")).to_have_text([markup + "\\u{202e}"] * 2)  # the output and the log
    expect(page.locator(".prompt .text")).to_have_text(markup)
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None


class Relay:
    """Stands between the browser and the server, as a tunnel does, and can be cut."""

    def __init__(self, port):
        self.listener, self.open, self.ends = socket.create_server(("127.0.0.1", 0)), True, []
        threading.Thread(target=self.accept, args=(port,), daemon=True).start()

    def accept(self, port):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                if not self.open:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", port))
                self.ends += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.pump, args=pair, daemon=True).start()

    def pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        self.open = False
        while self.ends:
            with self.ends.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def test_the_page_catches_up_after_a_reconnect_and_keeps_what_was_typed(served, page):
    served.plan(GATED + "\n    ### first\n    - run: `true`\n\n    ### name\n    - ask: Who?\n")
    served.start()
    relay = Relay(served.port)
    with relay.listener:
        page.goto(f"http://127.0.0.1:{relay.listener.getsockname()[1]}/?token={served.token}#run=job")
        expect(page.locator(".node.done")).to_have_count(1)
        page.get_by_label("Your answer").fill("Ann")
        relay.cut()
        expect(page.locator("#connection")).to_have_text("Reconnecting…")
        served.write("go", "")
        served.until(lambda: served.status().steps["offer"].state == "waiting")
        relay.open = True
        expect(page.locator(".node.done")).to_have_count(2)
        expect(page.locator(".bar")).to_have_count(2)  # none is lost, and none is drawn twice
        expect(page.locator("#connection")).to_be_empty()
        page.keyboard.press("Enter")
        expect(page.locator(".node.done")).to_have_count(3)
        relay.cut()
    assert served.status().steps["name"].output == "Ann"


def test_inputs_and_doubt_on_a_phone(served, page):
    served.plan("### call\n- tool: lose\n", head="## Inputs\n- count: How many.\n  - type: number")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{served.address}#plan=plans/job.md")
    press(page, "Approve")
    page.get_by_label("How many.").fill("many")
    press(page, "Start run")
    expect(page.get_by_role("alert")).to_contain_text("must be a number")
    page.get_by_label("How many.").fill("3")
    press(page, "Start run")
    expect(page.locator(".prompt")).to_contain_text("the line dropped")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Inbox").click()
    expect(page.locator(".prompt")).to_contain_text("count = 3")  # which run of a batch it is
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Its output").fill('"found"')
    press(page, "If it acted: done")
    expect(page.locator(".row", has_text="count = 3").locator(".state")).to_have_text("done")
    with Project(served.root) as project:
        assert project.status(*project.runs()).steps["call"].output == "found"


def test_checks_are_tried_and_landed_code_is_reached_by_keyboard(served, page):
    served.plan("""
        ### first
        - run: `true`

        ### write
        - run: `echo hello > new.txt`
        - needs: first
        - writes: new.txt
        - check: `test -f new.txt`
    """)
    for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m start"):
        subprocess.run(["git", *command.split()], cwd=served.root, check=True, capture_output=True)
    served.configure()
    page.goto(f"{served.address}#plan=plans/job.md")
    press(page, "Try the checks")
    expect(page.get_by_text("failed, as expected")).to_be_visible()
    page.goto(f"{served.address}#run={served.start()}")
    expect(run_state(page)).to_have_text("done")
    expect(page.get_by_role("button", name="Prepare to ship")).to_be_visible()
    for _ in range(6):  # past the link to the plan, and the controls that ship and follow up
        page.keyboard.press("Tab")
    expect(page.locator(".node[data-step=first]")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".panel .diff .plus")).to_have_text("+hello")


def test_any_step_of_five_thousand_can_be_found(served, page):
    call = '- tool: echo\n- args: `{{"value": {0}}}`\n'
    served.plan(
        "\n".join(f"### s{n}\n{call.format(n)}" + f"- needs: s{n - 4}\n" * (n > 3) for n in range(5000))
    )
    page.goto(f"{served.address}#run={served.start()}")
    expect(run_state(page)).to_have_text("done")
    page.get_by_label("Find a step").fill("s4999")
    page.locator(".row[data-step=s4999]").click()
    expect(page.locator(".panel pre").first).to_have_text("4999")
    expect(page.locator(".node.selected")).to_have_attribute("data-step", "s4999")
    assert page.locator("main *").count() < 5000
