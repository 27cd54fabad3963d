"""What counts as a question, a request for scope or a caveat in an agent's reply."""

import json

import pytest

from foreplan.executors import replies
from foreplan.plan import globs

ROWS = {"type": "object", "properties": {"rows": {}}}


def read(text, schema=None):
    return replies.read(text, schema, replies.KEYS, admissions=True)


@pytest.mark.parametrize("word", ["question", "scope"])
@pytest.mark.parametrize(
    ("form", "schema", "output"),
    [
        ("WORD: why?", None, ""),
        ("Half done.\r\n\r\n**WORD:** why?", None, "Half done."),
        ("```\ncode\n```\nWORD: why?", None, "```\ncode\n```"),
        ('{"rows": 1}\nWORD: why?', ROWS, {"rows": 1}),
        ('{"word": "why?"}', None, {}),
        ('{"WORD": "why?"}', {"type": "object"}, {}),
        ('{"rows": 1, "word": "why?"}', ROWS, {"rows": 1}),
        ('{"word": 1}\nWORD: why?', {"properties": {"question": {}, "scope": {}}}, None),
    ],
)
def test_a_reply_may_end_with_a_request(word, form, schema, output):
    reply = read(form.replace("WORD", word.upper()).replace("word", word), schema)
    assert getattr(reply, word) == "why?" and reply.output == ({word: 1} if output is None else output)


@pytest.mark.parametrize("word", ["question", "scope"])
@pytest.mark.parametrize(
    ("form", "schema"),
    [
        ("WORD: why?\nI settled that myself.", None),
        ("The log says:\n> WORD: why?", None),
        ("The log says:\n```\nWORD: why?\n```", None),
        ("The log says:\n````\n```\nWORD: why?", None),
        ("The log says:\n    WORD: why?", None),
        ("It printed WORD: why?", None),
        ("Done.\n`WORD: why?`", None),
        ("Done.\nWORD: none", None),
        ('It holds {"word": "why?"}', None),
        (json.dumps({"log": "a\nWORD: why?"}), None),
        ('{"word": "why?", "answer": "so"}', None),
        ('{"rows": {"word": "why?"}}', ROWS),
        ('{"word": "why?"}', {"properties": {"question": {}, "scope": {}}}),
        ('{"word": "why?"}', {"type": "object", "required": ["question", "scope"]}),
    ],
)
def test_quoted_data_and_declared_keys_are_no_request(word, form, schema):
    reply = read(form.replace("WORD", word.upper()).replace("word", word), schema)
    assert (reply.question, reply.scope) == ("", "") and reply.output


@pytest.mark.parametrize(
    ("text", "caveat"),
    [
        ("Added it.\nNOT DONE: the docs", "the docs"),
        ("**Not done:**\n- the docs\n- the index", "the docs\nthe index"),
        ("Added it. I did not update the docs. Tests pass.", "I did not update the docs."),
        ("- Couldn’t run the tests", "Couldn’t run the tests"),
        ("Export is not implemented yet.", "Export is not implemented yet."),
        ("Users cannot see it now.\nNOT DONE: nothing", ""),
        ("It prints:\n```\nCould not connect\n```", ""),
    ],
)
def test_what_an_executor_left_undone_is_found(text, caveat):
    assert read(text).caveat == caveat


@pytest.mark.parametrize(
    ("reason", "files"),
    [
        ("I need Makefile and `new/b.py`, e.g. to read and/or write.", ["Makefile", "new/b.py"]),
        ("as Makefile says. Denied: ./.npmrc, `my notes`", [".npmrc", "my notes"]),
        (
            "Denied: read me.md, docs/User Guide.md and a.py b.py.",
            ["read me.md", "docs/User Guide.md", "a.py", "b.py"],
        ),
        ("需要" * 50 + " Denied: Makefile " + "文件" * 50, ["Makefile"]),
        ("I need src/a.py, docs, docs/, docs/*.md, ../x.py, /etc/x.conf and .git/x.sample", []),
    ],
)
def test_only_files_can_be_named(tmp_path, reason, files):
    (tmp_path / "docs").mkdir()
    (tmp_path / "Makefile").touch()
    (tmp_path / "read me.md").touch()
    assert replies.named_files(reason, tmp_path, ["src"]) == files


@pytest.mark.parametrize(
    ("path", "other"), [("app/[id].ts", "app/i.ts"), ("a*", "ab"), ("{a,b}", "a"), ("!x", "x"), ("a?", "ab")]
)
def test_a_granted_file_is_no_pattern_for_others(path, other):
    pattern = globs.exactly(path)
    assert globs.covers([pattern], path) and not globs.covers([pattern], other)
