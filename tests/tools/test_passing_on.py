"""One tool's result reaches the next as it was, or the step stops."""

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretBytes, SecretStr, field_serializer
from support.runs import events, go, plan, states, step

from foreplan import Project, tool

PASSWORD = "correct-horse"
MASK = "**********"


class Login(BaseModel):
    user: str
    password: SecretStr


class Told(Login):
    @field_serializer("password", when_used="json")
    def _tell(self, password):
        return password.get_secret_value()


def handed_on(folder, result, second, hint=None, **fields):
    got = []

    def make():
        return result

    def use(it):
        got.append(it)

    use.__annotations__ = {"it": hint} if hint else {}
    with Project(folder, tools=[tool(make), tool(use)]) as project:
        steps = step("make", "make"), step("use", needs=["make"], confirm=True, **second)
        ended = go(project, plan(*steps, **fields))
        if ended.prompts:
            project.answer(ended.run, "use", True)
            ended = project.resume(ended.run)
        return ended, got, repr(events(project, ended.run))


def using(reference):
    return {"tool": "use", "args": {"it": reference}}


@pytest.mark.parametrize(
    ("result", "second"),
    [
        (SecretStr(PASSWORD), using("{{ steps.make }}")),
        ([SecretBytes(PASSWORD.encode())], using("{{ steps.make[0] }}")),
        (Login(user="app", password=PASSWORD), using("{{ steps.make }}")),
        (Login(user="app", password=PASSWORD), using("app:{{ steps.make.password }}")),
        ({"key": SecretStr(PASSWORD)}, {"run": "true", "args": {"KEY": "{{ steps.make.key }}"}}),
    ],
)
def test_no_step_acts_on_the_mask_of_a_secret(tmp_path, result, second):
    ended, got, journal = handed_on(tmp_path, result, second)
    assert (states(ended), got) == ({"make": "done", "use": "failed"}, [])
    assert "SecretStr" in ended.steps["use"].reason and PASSWORD not in journal


@pytest.mark.parametrize("when", ["steps.make != 'x'", "size(steps.make) == 10", "string(steps.make) != ''"])
def test_no_condition_judges_the_mask_of_a_secret(tmp_path, when):
    ended, got, _ = handed_on(tmp_path, SecretStr(PASSWORD), using(1) | {"when": when})
    assert (ended.steps["use"].state, got) == ("failed", [])
    assert "secret" in ended.steps["use"].reason


@pytest.mark.parametrize("part", [b"%PDF\xff", "Jos\udce9.txt", object()])
@pytest.mark.parametrize("reference", ["{{ steps.make }}", "files/{{ steps.make.part }}"])
def test_no_step_acts_on_the_description_of_what_is_not_data(tmp_path, part, reference):
    ended, got, _ = handed_on(tmp_path, {"id": 7, "part": part}, using(reference))
    assert (states(ended), got) == ({"make": "done", "use": "failed"}, [])
    assert "is not data" in ended.steps["use"].reason


def test_a_description_holds_no_piece_of_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-abcdefghijklmnopqrstuvwxyz")
    result = {"id": 7, "error": OSError(f"refused for {key}"), "raw": b"\xff" + key.encode()}
    ended, got, journal = handed_on(tmp_path, result, using("{{ steps.make.id }}"))
    assert ended.steps["make"].output == {"id": 7, "error": "<OSError>", "raw": "b'\\xff[redacted]'"}
    assert got == [7] and key[-8:] not in journal


def test_the_fields_beside_a_secret_can_be_used(tmp_path):
    login, second = Login(user="app", password=PASSWORD), using("{{ steps.make.user }}")
    ended, got, _ = handed_on(tmp_path, login, second, output="{{ steps.make }}")
    assert (ended.output, got) == ({"user": "app", "password": MASK}, ["app"])


def test_a_model_that_writes_its_secret_out_passes_it_on(tmp_path):
    _, got, _ = handed_on(tmp_path, Told(user="app", password=PASSWORD), using("{{ steps.make }}"), Login)
    assert got == [Login(user="app", password=PASSWORD)]


class Refund(BaseModel):
    max_cents: int = Field(10_000, serialization_alias="maxCents")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")
    refunds: list[Refund] = Field(validation_alias="items", serialization_alias="allRefunds")


@pydantic.dataclasses.dataclass
class Limit:
    max_cents: int = Field(10_000, serialization_alias="maxCents")


@pytest.mark.parametrize("result", [Refund(max_cents=5), Strict(items=[Refund(max_cents=5)]), Limit(5)])
def test_a_field_that_is_written_under_another_name_is_read_back(tmp_path, result):
    _, got, _ = handed_on(tmp_path, result, using("{{ steps.make }}"), type(result))
    assert got == [result]


def test_a_call_that_returned_a_secret_passes_its_checks_and_is_undone(tmp_path):
    dropped = []

    def drop(output):
        dropped.append(output.user)

    @tool(undo=drop)
    def make() -> Login:
        return Login(user="app", password=PASSWORD)

    returns = {"type": "object", "properties": {"password": {"type": "string"}}}
    with Project(tmp_path, tools=[make]) as project:
        ended = go(project, plan(step("make", "make", returns=returns, expect=["output.user == 'app'"])))
        assert ended.state == "done", ended.reason
        assert (project.undo(ended.run).state, dropped) == ("undone", ["app"])


def test_an_items_password_is_in_neither_the_id_nor_the_title_of_its_copy(tmp_path):
    fields = {"for_each": "[inputs.db]", "title": "Migrate {{ item }}", "args": {"DB": "{{ item }}"}}
    job = plan(step("migrate", run='echo "$DB" > got', **fields), inputs=[{"name": "db"}])
    url = f"postgres://app:{PASSWORD}@db/shop"
    _, copy = go(Project(tmp_path), job, inputs={"db": url}).steps.values()
    assert copy.title == "Migrate postgres://app:[redacted]@db/shop" and PASSWORD not in copy.id
    assert (tmp_path / "got").read_text() == f"{url}\n"
