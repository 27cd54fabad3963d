"""Which commands become checks."""

from pathlib import Path

import pytest
from support.imported import notes, steps

from foreplan.importers import Setting, convert


def check(words, **options):
    return list(steps(f"## Task 1: Add it\n{words}\n", **options)["task-1"].check)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "Run: `pytest -k a`\nExpected: FAIL\n\nRun: `pytest -k a`\nExpected: PASS, 0 failures",
            ["pytest -k a"],
        ),
        (
            "Run:\n```sh\ncd web\nnpm test\nnpm run lint\n```\n\nExpected: PASS",
            ["cd web && npm test", "cd web && npm run lint"],
        ),
        (
            "**Verify:**\n- `grep -q Loan src/a.py`\n- `go vet ./...`\n\nThen `ls src`.",
            ["grep -q Loan src/a.py", "go vet ./..."],
        ),
        ("- [ ] Run `mvn test` from `backend`", ["cd backend && mvn test"]),
        ("Acceptance criteria:\n- `cargo build --release` succeeds", ["cargo build --release"]),
        ("Run `.venv/Scripts/pytest -q` and `source venv/bin/activate && mypy`", ["pytest -q", "mypy"]),
        ("Verify: `npm test 2>&1 | tail -20`", ["npm test"]),
        ("Verify: `test -f a && echo OK || echo MISSING`", ["test -f a"]),
        ('Verify:\n```sh\npython3 -c "\nimport a\n"\n```', ['python3 -c "\nimport a\n"']),
        ("Run: `cd /home/ann/code/shop && pytest /home/ann/code/shop/tests`", ["pytest tests"]),
        ("Edit api/a.py. Run: `cd /home/ann/code/shop/api && pytest`", ["cd api && pytest"]),
    ],
)
def test_verification_becomes_a_check(words, expected):
    assert check(words) == expected


@pytest.mark.parametrize(
    "words",
    [
        "Run: `pytest -k a`\nExpected: FAIL with ImportError",
        "Run `npm test` and confirm that it fails",
        "Run: `grep -rn old src`\nExpected: no output",
        "Run `npm install zod`, then run `git commit -am x`",
        "Add `npm test` to the workflow",
        "Do not run `make test` yet",
        "Verify: `npm run dev`",
        "Verify: `make fmt`",
        "Run `shellcheck` on it",
        "Verify: `npx vitest --watch`",
        "Verify: `curl localhost:3000`",
        "Verify: `npm test && npm run deploy`",
        "Verify: `npm test || true`",
        "Verify: `grep old a && echo FAIL || echo OK`",
        "Verify: `pytest <your test>`",
        "Verify: `/home/ann/env/bin/pytest`",
        "Verify: `Loan.save()` is called",
        "```sh\nmake test\n```",
        "Verify: `terraform destroy`",
        "Verify: `npm test && rails db:drop`",
        "Verify: `./scripts/deploy.sh staging`",
        "Verify: `npx vercel --prod`",
        "Verify: `find . -name '*.tmp' -delete`",
        "Verify: `uv run uvicorn shop:api`",
        "Verify: `python scripts/bot.py`",
        "Verify: `go run ./cmd/shop`",
        "Verify: `make install`",
        "Run with `NODE=testnet`, and confirm that it succeeds",
        'Verify: `cd "$WORK" && npm test`',
    ],
)
def test_other_commands_stay_text(words):
    assert check(words) == []
    assert words.strip() in steps(f"## Task 1: Add it\n{words}\n")["task-1"].instructions


@pytest.mark.parametrize(
    "command",
    [
        "pytest tests/deploy",
        "./scripts/test-deploy.sh",
        "./deploy.sh --dry-run",
        "python server/report.py totals",
        "cargo run --release -- count a.txt",
        "make clean && make test",
        "npx prettier --check .",
        "grep -q deploy README.md",
        "N=$(grep -c a b) && test $N -gt 2",
        "for FILE in a b; do test -f $FILE; done",
        "grep -q '$WORK' run.sh",
    ],
)
def test_a_command_that_only_looks_is_a_check_whatever_it_looks_at(command):
    assert check(f"Verify: `{command}`") == [command]


@pytest.mark.parametrize(
    ("title", "verifies"),
    [
        ("Checkpoint - ensure all tests pass", True),
        ("Final verification and clean-up", True),
        ("Run the full suite", True),
        ("Validate the user's input", None),
        ("Verify the token's signature", None),
        ("Validation of forms", None),
        ("Verification e-mails", None),
    ],
)
def test_only_a_task_that_verifies_may_change_nothing_unreviewed(title, verifies):
    assert steps(f"- [ ] T001 {title}")["T001"].verifies is verifies


def test_a_verification_closes_the_list_though_its_docs_come_after():
    plan = convert("- [ ] T001 Run `make test`\n- [ ] T002 [Final] Update documentation\n", "f").plan
    assert plan.acceptance.check == ("make test",)


NODE = Setting(Path.cwd(), tests=["npm test"], setup="npm ci")


def test_the_project_s_tests_check_each_commit():
    imported = convert("- [ ] T001 Add it\n", "f", setting=NODE)
    assert imported.plan.check == ("npm ci && npm test",)
    assert "only the project's tests check T001" in [note.message for note in imported.notes]


@pytest.mark.parametrize(
    "title", ["Write failing tests", "[model RED] Cover it", "[US1] Contract test for it"]
)
def test_where_tests_are_written_to_fail_first_they_run_at_the_end(title):
    plan = convert(f"- [ ] T001 {title}\n- [ ] T002 Add it\n", "f", setting=NODE).plan
    assert (plan.check, plan.acceptance.check) == ((), ("npm ci && npm test",))


def test_the_summary_names_the_steps_that_nothing_checks():
    text = "- [x] T001 a\n- [ ] T002 b\n- [ ] T003 c\n  - Verify: `make test`\n- [ ] T004 d\n"
    assert "nothing checks T002 and T004" in [note.message for note in convert(text, "f").notes]
    assert notes("- [ ] T001 c\n  - Verify: `make test`\n", "unchecked") == []


def test_unchecked_neighbours_are_named_as_a_range():
    text = "".join(f"- [ ] T{n:03} a\n" + "  - Verify: `make test`\n" * (n == 2) for n in range(1, 61))
    said = [note.message for note in convert(text, "f").notes]
    assert "nothing checks 59 steps: T001 and T003 to T060" in said
