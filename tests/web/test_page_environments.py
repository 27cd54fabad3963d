"""Choosing an environment on the page, in Chromium."""

from playwright.sync_api import expect

CONFIG = """
[environments.staging]
variables = { TARGET = "the-staging-host" }
[environments.production]
variables = { TARGET = "the-production-host" }
after = "staging"
"""


def test_a_plan_is_approved_and_started_for_one_environment_at_a_time(served, page):
    served.configure(CONFIG)
    path = served.plan('### note\n- run: `echo "$TARGET" >> sent`\n')
    page.goto(served.address)
    page.get_by_role("link", name="Review").click()
    approve, start = (page.get_by_role("button", name=name, exact=True) for name in ("Approve", "Start run"))
    expect(approve).to_be_disabled()

    def choose(name):
        page.get_by_role("navigation", name="Environments").get_by_role("link", name=name).click()
        expect(page.get_by_text(f"the-{name}-host")).to_be_visible()

    choose("production")
    approve.click()
    start.click()
    expect(page.get_by_role("alert")).to_contain_text("has not finished there")
    assert [plan["state"] for plan in next(served.news())["plans"] if plan["path"] == path] == ["approved"]
    choose("staging")
    approve.click()
    start.click()
    expect(page.locator("h1 .state")).to_have_text("done")
    page.go_back()
    choose("production")
    start.click()
    expect(page.locator("h1 .state")).to_have_text("done")
    assert served.sent() == ["the-staging-host", "the-production-host"]
