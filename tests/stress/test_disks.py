"""Full disks and read-only folders: the cause is named, nothing is lost, and the run resumes."""

from contextlib import contextmanager

from support.repos import fingerprint, git, make_repo

DRAFT = "# Greet\n\n## Steps\n\n### [ ] greet: Greet\n- run: `echo greet >> effects`\n"


@contextmanager
def read_only(folder):
    modes = {path: path.stat().st_mode for path in (folder, *folder.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            if path.exists():
                path.chmod(mode)


def effects(cli):
    return (cli.folder / "effects").read_text().split()


def test_when_the_journals_disk_fills_no_effect_is_repeated_or_unrecorded(cli, disk):
    cli.env["FOREPLAN_STATE"] = str(disk.folder / "state")
    cli.plan(
        "p.json",
        {"id": "a", "run": f"echo a >> effects; {disk.fill_command}", "probe": "grep -q a effects"},
        {"id": "b", "run": "echo b >> effects", "needs": ["a"]},
    )
    assert "disk is full" in cli("run", "p.json", "--yes", code=2).err
    assert "disk has room" in cli("resume", "p", code=2).err
    assert effects(cli) == ["a"]
    disk.free()
    cli("resume", "p")
    assert effects(cli) == ["a", "b"]


def test_a_journal_that_could_not_be_created_is_created_later(cli, disk):
    cli.env["FOREPLAN_STATE"] = str(disk.folder / "state")
    cli.write("p.md", DRAFT)
    disk.fill()
    assert "disk has room" in cli("run", "p.md", "--yes", code=2).err
    disk.free()
    cli("run", "p.md", "--yes")
    assert effects(cli) == ["greet"]


def test_a_full_plans_folder_spoils_no_plan_and_stops_no_run(cli, disk):
    (cli.folder / "plans").symlink_to(disk.folder)
    cli.write("foreplan.toml", '[roles]\nplanner = "mine"\n[agents.mine]\ncommand = ["cat", "reply"]\n')
    cli.write("reply", DRAFT.replace("greet >>", "hello >>"))
    plan = cli.write("plans/p.md", DRAFT)
    disk.fill()
    refused = cli("revise", "plans/p.md", "Say hello", code=2)
    assert "No space left" in refused.err
    assert plan.read_text() == DRAFT
    assert {path.name for path in disk.folder.iterdir()} == {"p.md", "filler"}
    cli("run", "plans/p.md", "--yes")
    assert effects(cli) == ["greet"]


def test_code_work_goes_on_once_the_lanes_disk_has_room(cli, disk):
    cli.env["XDG_CACHE_HOME"] = str(disk.folder)
    cli.plan("p.json", {"id": "a", "run": "echo new > a.txt", "writes": ["a.txt"]})
    make_repo(cli.folder)
    before = fingerprint(cli.folder)
    disk.fill()
    assert "No space left" in cli("run", "p.json", "--yes", code=1).out
    disk.free()
    cli("resolve", "p", "a", "--retry")
    cli("resume", "p")
    assert git(cli.folder, "show", "foreplan/p:a.txt") == "new"
    assert fingerprint(cli.folder) == before


def test_work_in_a_lane_outlives_its_disk_filling(cli, disk):
    cli.env["XDG_CACHE_HOME"] = str(disk.folder)
    run = f"echo new > a.txt; echo a >> {cli.folder.parent}/effects; {disk.fill_command}"
    cli.plan("p.json", {"id": "a", "run": run, "writes": ["a.txt"], "check": ["test -s a.txt"]})
    make_repo(cli.folder)
    assert "could not be saved" in cli("run", "p.json", "--yes", code=3).out
    disk.free()
    cli("resolve", "p", "a", "--done")
    cli("resume", "p")
    assert git(cli.folder, "show", "foreplan/p:a.txt") == "new"
    assert (cli.folder.parent / "effects").read_text() == "a\n"


def test_a_read_only_project_can_be_checked_and_is_run_once_it_is_writable(cli):
    cli.write("p.md", DRAFT)
    with read_only(cli.folder):
        cli("check", "p.md")
        assert "you may write there" in cli("run", "p.md", "--yes", code=2).err
    cli("run", "p.md", "--yes")
    assert effects(cli) == ["greet"]


def test_a_journal_that_was_read_only_for_a_while_takes_answers_again(cli):
    cli.plan("p.json", {"id": "a", "run": "echo a >> effects", "confirm": True})
    cli("run", "p.json", "--yes", code=3)
    with read_only(cli.folder / ".foreplan"):
        assert "you may write there" in cli("answer", "p", "a", "--yes", code=2).err
    cli("answer", "p", "a", "--yes")
    cli("resume", "p")
    assert effects(cli) == ["a"]


def test_output_to_a_full_disk_is_a_refusal(cli):
    with open("/dev/full", "w") as full, cli.start("status", stdout=full) as process:
        assert process.stderr.read() == "error: cannot write the output: No space left on device\n"
        assert process.wait() == 2
