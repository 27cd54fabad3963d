"""The page gives the same review and the same remedies as the terminal."""

import json
import re

from playwright.sync_api import expect
from support import every_field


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
