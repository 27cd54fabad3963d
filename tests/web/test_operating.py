"""The page gives the same review and the same remedies as the terminal."""

import json
import re

from playwright.sync_api import expect
from support import every_field
from support.repos import make_repo


def test_the_review_leaves_out_no_field(served, page):
    served.write("tools.py", every_field.TOOLS)
    served.write("plans/all.json", text := json.dumps(every_field.PLAN))
    page.goto(f"{served.address}#plan=plans/all.json")
    expect(page.locator("h1")).to_have_text("zztitle")
    shown = page.locator("body").text_content()
    assert [word for word in (*re.findall(r"zz\w+", text), "Overlap") if word not in shown] == []


def test_an_output_that_nobody_knows_is_given_from_the_inbox(served, page):
    served.plan("""
        ### make
        - run: `touch made; kill -9 $$`
        - probe: `test -e made`

        ### tell
        - tool: send
        - args: `{"to": "{{ steps.make }}"}`
    """)
    served.start()
    page.goto(served.address)
    page.get_by_label("Its output").fill('"r7"')
    page.get_by_role("button", name="Done", exact=True).click()
    served.reaches("done")
    assert served.sent() == ["r7"]


def test_a_command_that_may_have_acted_has_no_bare_retry(served, page):
    served.plan("### pay\n- run: false\n")
    page.goto(f"{served.address}#run={served.start()}")
    expect(page.get_by_text("pay failed, and may have acted first")).to_be_visible()
    page.locator(".node[data-step=pay]").click()
    expect(page.locator(".panel button")).to_have_text(["If it did not: retry", "If it acted: done"])


def test_an_agent_s_question_and_its_request_for_scope_are_settled_on_the_page(served, page):
    script = (
        "if grep -q 'answered: Teal'; then echo exported > b.txt; echo 'SCOPE: it is needed'; "
        "else touch a.txt; echo 'QUESTION: Which colour?'; fi"
    )
    served.configure(f'[roles]\nexecutor = "a"\n[agents.a]\ncommand = {json.dumps(["sh", "-c", script])}')
    served.plan("### paint\n- writes: a.txt")
    make_repo(served.root)
    served.start()
    page.goto(served.address)
    page.get_by_label("Your answer").fill("Teal")
    page.get_by_role("button", name="Answer", exact=True).click()
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_text("+exported")).to_be_visible()
    page.get_by_role("button", name="Approve").first.click()
    served.reaches("done")
