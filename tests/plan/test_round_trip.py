"""Seeded properties of the two forms, on text made of the pieces that the format gives meaning to."""

import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from foreplan.plan.catalogue import Catalogue, Rule
from foreplan.plan.diff import compare
from foreplan.plan.format.files import ticked
from foreplan.plan.model import Step, field_names
from foreplan.plan.plan import Plan, read_data, read_text
from foreplan.plan.validate import validate

PIECES = [
    *["\n"] * 12,
    *(
        "\n\n",
        "\r\n",
        "\r",
        " ",
        "  ",
        "    ",
        "\t",
        "\xa0",
        "\u2028",
        "\x0c",
        "\x00",
        "\ufeff",
        "\\",
        "\\\\",
    ),
    *(
        "# ",
        "## ",
        "### ",
        "##",
        "#### ",
        "## Steps",
        "### a: b",
        "Steps",
        "Goal: ",
        "[ ]",
        "1. ",
        "- ",
        "* ",
        "-",
        "•",
    ),
    *("```", "````", "```py", "~~~", "`", "``", "<!--", "-->", "---", "***", "**", "_", "> ", "|", "//"),
    *(
        "confirm: yes",
        "check: ",
        "- run: ",
        "check",
        "type: number",
        "default",
        "else:",
        "note: ",
        ":",
        "：",
        ",",
    ),
    *(
        "yes",
        "no",
        "null",
        "12",
        "007",
        "a",
        "é",
        "語",
        '"',
        "'",
        "“",
        "”",
        "{",
        "}",
        "[",
        "]",
        "{{ steps.a }}",
    ),
]
IDS = ["a", "b-1", "_", "-", "1", "007", "語", "check", "type", "default", "confirm", "answer", "else", "x_"]


class Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def text(self):
        return "".join(self.random.choices(PIECES, k=self.pick([0, 1, 2, 3, 5, 9, 25])))

    def filled(self):
        return text if (text := self.text()).strip() else "x"

    def path(self):
        return "".join(filter(str.isprintable, self.text())).strip() or "x"

    def id(self):
        return self.pick(IDS)

    def several(self, make):
        return lambda: [make() for _ in range(self.pick([1, 1, 2]))]

    def json(self):
        return self.pick([self.text, self.text, self.object, self.several(self.text), self.scalar])()

    def scalar(self):
        return self.pick([None, True, False, 0, 1.0, -2.5, 1e30, 10**30, [], {}])

    def object(self):
        return {self.text(): self.json() for _ in range(self.pick([0, 1, 2]))}

    def some(self, **makers):
        return {name.rstrip("_"): make() for name, make in makers.items() if self.random.random() < 0.3}

    def duration(self):
        return self.pick([90, 1.5, 90.0, "90", " 20 min", "1h 30m", 1e-7, 0.0001, "0.5"])

    def step(self):
        filled, several = self.filled, self.several
        return {"id": self.id(), "instructions": self.text()} | self.some(
            **dict.fromkeys(["title", "run", "ask", "when", "undo", "owner", "waive"], filled),
            **dict.fromkeys(["check", "expect", "accept"], several(filled)),
            **dict.fromkeys(["writes", "uses"], several(self.path)),
            tool=self.id,
            args=self.object,
            needs=several(self.id),
            confirm=lambda: self.pick([True, False]),
            retries=lambda: self.pick([0, 3]),
            effort=self.duration,
        )

    def input(self):
        kind, default = self.pick(
            [
                (None, self.text()),
                ("string", 12),
                ("number", "1.5"),
                ("boolean", False),
                ("json", self.json()),
            ]
        )
        return {"name": self.id(), "type": kind, "default": default} | self.some(description=self.text)

    def assumption(self):
        more = self.some(id=self.id, check=self.several(self.filled), args=self.object, else_=lambda: "fail")
        return {"text": self.filled()} | more

    def question(self):
        return {"id": self.id(), "text": self.text(), "answer": self.pick([None, True, self.text()])}

    def plan(self):
        several = self.several
        return {"title": self.filled(), "steps": several(self.step)()} | self.some(
            goal=self.text,
            output=self.json,
            inputs=several(self.input),
            assumptions=several(self.assumption),
            questions=several(self.question),
            out_of_scope=several(self.filled),
            decisions=several(self.filled),
            sections=several(lambda: {"title": self.text(), "text": self.text()}),
            acceptance=lambda: self.some(check=several(self.filled), accept=several(self.filled)),
        )


def assert_round_trip(plan):
    text = plan.to_markdown()
    for again in (Plan.from_markdown(text), read_text(json.dumps(plan.to_dict())).require()):
        assert again.to_dict() == plan.to_dict()
        assert again.digest == plan.digest
        assert again.to_markdown() == text


def survive(reading):
    assert reading.plan is not None or reading.diagnostics
    if reading.plan is not None:
        catalogue = Catalogue(
            rules=[Rule(tool="a", after=["b"], max_calls=1, same=["x"])], has_program=lambda _: False
        )
        for problem in reading.diagnostics + validate(reading.plan, catalogue, reading.source):
            assert problem.remedy
            assert problem.message.isprintable()
        assert not compare(reading.plan, reading.plan, catalogue).changes


def test_any_plan_survives_both_forms_with_its_digest():
    for seed in range(1500):
        assert_round_trip(Plan.from_dict(Maker(seed).plan()))


@settings(max_examples=150)
@given(st.text(), st.text(min_size=1).filter(str.strip))
def test_any_characters_survive(prose, value):
    step = Step(id="a", title=prose, instructions=prose, run=value, accept=[value], args={prose: prose})
    assert_round_trip(Plan(title=value, goal=prose, output=prose, decisions=[value], steps=[step]))


def test_no_damage_to_a_plan_crashes_reading_or_checking():
    for seed in range(600):
        maker = Maker(seed)
        text = Plan.from_dict(maker.plan()).to_markdown()
        for _ in range(3):
            at = maker.random.randrange(len(text))
            text = text[:at] + maker.text() + text[at + maker.pick([0, 1, 5]) :]
        survive(read_text(text))
        data = text.encode()
        if "\0" not in text:
            assert ticked(data, IDS).replace(b"[x]", b"[ ]") == data.replace(b"[x]", b"[ ]")


def test_no_json_crashes_reading_or_checking():
    for seed in range(600):
        maker = Maker(seed)
        data = maker.plan()
        data["steps"][0][maker.pick(field_names(Step))] = maker.json()
        data[maker.pick([*field_names(Plan), maker.text()])] = maker.json()
        survive(read_text(json.dumps(data, indent=1)))
        survive(read_data(maker.json()))


@settings(max_examples=150)
@given(
    st.text(st.characters()),
    st.sampled_from(["", "{", "# T\n## Steps\n### a\n", "# T\n## Steps\n### a\n- when: "]),
)
def test_no_text_crashes_reading_or_checking(text, start):
    survive(read_text(start + text))
