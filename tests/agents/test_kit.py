"""What the built-in agent's own tools can and cannot reach."""

import asyncio
import json
import subprocess

import pytest
from support.model_server import Call

from foreplan.agents.kit import Kit
from foreplan.agents.protocol import Task
from foreplan.core.protocols import Place


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(folder, *args):
    subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def use(folder, trace):
    def use(name, writes=(), **args):
        kit = Kit(Task("executor", "", "", Place(folder=folder), trace, writes), hide=())
        return asyncio.run(kit.use(name, json.dumps(args)))

    return use


@pytest.mark.parametrize("in_git", [True, False])
def test_private_files_are_out_of_sight(use, folder, in_git, monkeypatch):
    private = [".env", "build/out", "src/local.cfg", ".foreplan/journal", "state/journal", "../outside"]
    put(folder, dict.fromkeys(private, "needle private"))
    put(folder, {".gitignore": "build/\n", "src/.gitignore": "*.cfg\n", "src/a.py": "x\nneedle\n"})
    monkeypatch.setenv("FOREPLAN_STATE", str(folder / "state"))
    links = {"to-env": ".env", "to-outside": "../outside", "up": "..", "loop": "loop", "to-a": "src/a.py"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    if in_git:
        git(folder, "init")
        git(folder, "add", "--force", "src", "to-env", "up")

    dotted = [".gitignore", "src/.gitignore"] if in_git else []
    assert use("list_files").splitlines() == [*dotted, "src/a.py", "to-a"]
    assert use("search", pattern="need+le") == "src/a.py:2: needle\nto-a:2: needle"
    assert use("read_file", path=str(folder / "to-a")) == "x\nneedle\n"
    for path in [*private, "to-env", "to-outside", "up/outside", "loop", ".git/config", "src/../.env"]:
        assert "not among the project's files" in use("read_file", path=path)
        if (folder / path).exists():
            assert use("edit_file", ("**",), path=path, old="needle", new="x").startswith("Error")
            assert use("write_file", ("**",), path=path, content="x").startswith("Error")
    assert {(folder / path).read_text() for path in private} == {"needle private"}


def test_a_nested_repository_keeps_its_own_ignores(use, folder):
    put(folder, {"lib/a.py": "", "lib/b.log": "", "lib/.gitignore": "*.log\n", "top": ""})
    git(folder, "init")
    git(folder / "lib", "init")
    assert use("list_files", glob="lib").splitlines() == ["lib/.gitignore", "lib/a.py"]


def test_long_and_odd_files_give_bounded_results(use, folder):
    put(folder, {"long": "".join(f"line {n:04}\n" for n in range(1, 5001)), "wide": "a" * 100_000 + "!"})
    (folder / "image").write_bytes(b"line\0")
    assert use("read_file", path="long").endswith("line 3000\n[5000 lines in all; go on from line 3001]")
    assert use("read_file", path="long", line=5000) == "line 5000\n"
    assert len(use("read_file", path="wide")) < 41_000
    assert "binary" in use("read_file", path="image")
    assert use("search", pattern="line").endswith("narrow the glob or the pattern]")
    assert use("search", pattern="^(a+)+$") == "No line matches."
    assert "not a valid regular expression" in use("search", pattern="(")


def test_only_a_writer_has_tools_that_change_things(use, folder):
    assert "there is no tool" in use("write_file", path="a", content="x")
    assert "there is no tool" in use("shell", command="touch a")
    assert list(folder.iterdir()) == []


def test_writes_stay_in_scope(use, folder):
    assert use("write_file", ("src",), path="src/new/a.py", content="x") == "Wrote src/new/a.py."
    (folder / "src/up").symlink_to("..")
    for path in ("b", "src/../b", "src/up/b", "../b", "src/.git/config"):
        assert "may change only: src" in use("write_file", ("src",), path=path, content="x")
    assert [path.name for path in folder.iterdir()] == ["src"]


def test_an_edit_must_be_unambiguous_and_keeps_the_other_bytes(use, folder):
    (folder / "a").write_bytes(b"\xe9 one\r\ntwo\r\ntwo\r\n")
    assert "occurs 2 times" in use("edit_file", ("a",), path="a", old="two", new="2")
    assert "occurs 0 times" in use("edit_file", ("a",), path="a", old="three", new="3")
    use("edit_file", ("a",), path="a", old="one\ntwo", new="1\n2")
    assert (folder / "a").read_bytes() == b"\xe9 1\r\n2\r\ntwo\r\n"


def test_the_shell_runs_in_the_wrapper_without_secrets(server, work, folder, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "p")
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    command = 'echo "$WRAPPED/$DB_PASSWORD/$OPENAI_API_KEY/$FOREPLAN_ROLE"; touch made; exit 3'
    server.script = [Call("shell", command=command), Call("shell", command="sleep 60", seconds=0.1), ""]
    place = Place(folder=folder, wrapper=("env", "WRAPPED=yes"))
    work(server.config(secrets=["DB_PASSWORD"]), place=place, writes=("made",))
    assert server.requests[2].results == [
        "yes///executor\n[exit 3]",
        "Error: the command was ended after 0.1 seconds",
    ]
    assert (folder / "made").exists()


def test_a_file_is_not_rewritten_with_the_mask_in_place_of_its_secret(use, folder, trace, monkeypatch):
    monkeypatch.setattr(trace, "redact", lambda text: text.replace("development", "[redacted]"))
    put(folder, {"env.cfg": "stage = development\n"})
    seen = use("read_file", path="env.cfg")
    assert "use edit_file" in use("write_file", ("**",), path="env.cfg", content=seen + "debug = 1\n")
    assert (folder / "env.cfg").read_text() == "stage = development\n"


@pytest.mark.parametrize(
    ("bom", "codec"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
def test_a_file_is_read_and_changed_in_the_encoding_that_it_has(use, folder, bom, codec):
    (file := folder / "names.csv").write_bytes(f"{bom}José,5 €\r\nAnn,1\r\n".encode(codec))
    assert use("read_file", path="names.csv") == "José,5 €\r\nAnn,1\r\n"
    assert use("search", pattern="^José") == "names.csv:1: José,5 €"

    use("edit_file", ("**",), path="names.csv", old="€\nAnn", new="£\nZoë")
    assert file.read_bytes() == f"{bom}José,5 £\r\nZoë,1\r\n".encode(codec)
    use("write_file", ("**",), path="names.csv", content=use("read_file", path="names.csv") + "Bo,2\r\n")
    assert file.read_bytes() == f"{bom}José,5 £\r\nZoë,1\r\nBo,2\r\n".encode(codec)


def test_a_binary_file_is_not_changed_as_if_it_were_text(use, folder):
    (file := folder / "logo").write_bytes(data := b"\x89PNG\0\x81")
    assert "logo is binary" in use("edit_file", ("**",), path="logo", old="PNG", new="é")
    assert "logo is binary" in use("write_file", ("**",), path="logo", content="é")
    assert file.read_bytes() == data


@pytest.mark.parametrize("comment", ["é".encode("cp1252"), "設定、保存".encode("shift-jis")])
def test_a_file_that_is_not_utf_8_keeps_its_bytes_and_refuses_what_it_cannot_hold(use, folder, comment):
    (file := folder / "a.c").write_bytes(b"int a; // " + comment)
    use("write_file", ("**",), path="a.c", content=use("read_file", path="a.c").replace("int a", "int b"))
    assert file.read_bytes() == b"int b; // " + comment

    assert "a.c is not UTF-8" in use("edit_file", ("**",), path="a.c", old="int b", new="int 数")
    assert "a.c is not UTF-8" in use("write_file", ("**",), path="a.c", content="int 数;")
    assert file.read_bytes() == b"int b; // " + comment
