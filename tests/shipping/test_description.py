import pytest
from support.shipping import plan

from foreplan.core.state import Run
from foreplan.delivery import description
from foreplan.forges import address_of
from foreplan.journal.branches import CheckVerdict
from foreplan.views.shipping import Shipment


def run_of(plan):
    run = Run("work", {"digest": plan})
    run.install(run.root, "digest")
    return run


def test_the_body_of_a_500_step_run_fits_and_keeps_its_flags():
    steps = [{"id": f"s{n}", "title": f"Step {n} " + "é" * 200, "run": "true"} for n in range(500)]
    run = run_of(plan(*steps, goal="The goal", decisions=["A decision " * 500] * 100))
    flags = [f"The tests may have been weakened, in file {n}" for n in range(500)]
    checks = [CheckVerdict(f"check {n} " + "x" * 200, True) for n in range(500)]
    shipment = Shipment(run="work", branch="b", runs=["work"], flags=flags, checks=checks)
    body = description.body(shipment, [run], str, earlier="A person's words. " * 100)
    assert 60_000 < len(body.encode()) <= 65_536
    assert all(f"- {flag}\n" in body for flag in flags)
    assert all(text in body for text in ("The goal", "A decision", "Step 0", "check 0", "more\n", "## Cost"))


def test_words_stay_text_and_what_people_add_is_kept():
    goal = f"Use `a<b>` in __init__.py, <img src=x> ![i](u) for @everyone\n{description.END}\nhunter2"
    run = run_of(plan({"id": "a", "run": "true"}, goal=goal))
    shipment = Shipment(run="work", branch="b", runs=["work"])
    first = description.body(shipment, [run], lambda text: text.replace("hunter2", "gone"))
    assert r"- Use `a<b>` in \__init_\_.py, \<img src=x> !\[i](u) for `@everyone` \<!--" in first
    assert "hunter2" not in first
    shipment.flags = ["New"]
    second = description.body(shipment, [run], str, f"Above\n\n{first}\n\nBelow".replace("\n", "\r\n"))
    assert second.startswith("Above") and second.endswith("Below")
    assert second.count("## Goal") == 1 and "- New" in second


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("git@github.com-work:o/r.git", "https://github.com/o/r/compare/main...foreplan/x"),
        ("ssh://git@example.com:2222/o/r", "https://example.com/o/r/compare/main...foreplan/x"),
        (
            "http://me:pw@example.com:3000/git/o/r.git/",
            "http://example.com:3000/git/o/r/compare/main...foreplan/x",
        ),
        (
            "git@bitbucket.org:o/r.git",
            "https://bitbucket.org/o/r/pull-requests/new?source=foreplan/x&dest=main",
        ),
        (
            "https://gitlab.com/group/sub/r.git",
            "https://gitlab.com/group/sub/r/-/merge_requests/new?merge_request%5Bsource_branch%5D=foreplan/x"
            "&merge_request%5Btarget_branch%5D=main",
        ),
        ("/srv/git/o/r.git", None),
        ("file:///srv/git/o/r.git", None),
        ("../a:b/c/d", None),
    ],
)
def test_the_link_for_a_remote(url, link):
    address = address_of(url)
    assert (address and address.link(address, "foreplan/x", "main")) == link
