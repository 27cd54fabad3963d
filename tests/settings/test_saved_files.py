"""Plans and configuration as people really save them."""

import pytest

from foreplan import Plan, Project, settings
from foreplan.errors import ForeplanError
from foreplan.plan.conditions import holds
from foreplan.workspace.files import unticked

PLAN = """\
# Café

## Steps

### [ ] 1. greet: Say “olá”
- run: `echo José`
- timeout: 5 min

 ### [ ] **check** : Check
- run: `true`
- needs: greet
- when: `steps.greet\xa0== "José"`
""".replace("\n", "\r\n")
SAVINGS = {
    "utf-8": lambda text: text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("box", ["[ ]", "[\xa0]"])
@pytest.mark.parametrize("encoding", SAVINGS)
def test_a_plan_runs_and_is_ticked_in_its_own_encoding(tmp_path, caplog, encoding, box):
    save, file = SAVINGS[encoding], tmp_path / "plan.md"
    file.write_bytes(before := save(PLAN.replace("[ ]", box)))
    with Project(tmp_path) as project:
        assert project.approve(file) == Plan.from_markdown(PLAN).digest
        guesses = [record.message for record in caplog.records]
        assert project.run(file).state == "done"
    assert file.read_bytes() == save(PLAN.replace("[ ]", "[x]"))
    assert unticked(file.read_bytes()) == unticked(before)
    assert ['Windows-1252: "# Café"' in guess for guess in guesses] == [True] * (encoding == "cp1252")


@pytest.mark.parametrize("encoding", SAVINGS)
@pytest.mark.parametrize("title", ["Thé", "お茶"])
def test_a_plan_is_written_back_in_its_encoding_if_that_can_hold_it(tmp_path, encoding, title):
    (file := tmp_path / "plan.md").write_bytes(SAVINGS[encoding](PLAN))
    revised = Plan.load(file).model_copy(update={"title": title})
    revised.save(file)
    kept = "utf-8" if (encoding, title) == ("cp1252", "お茶") else encoding
    assert file.read_bytes() == SAVINGS[kept](revised.to_markdown()) and Plan.load(file) == revised


def test_no_break_spaces_in_the_layout_count_as_spaces():
    pasted = PLAN.replace(" ", "\xa0").replace("echo\xa0", "echo ").replace("==\xa0", "== ")
    assert Plan.from_markdown(pasted).digest == Plan.from_markdown(PLAN).digest


def test_those_in_values_stay_so_that_digests_do():
    pasted = PLAN.replace("José", "Jo\xa0sé")
    greet, check = Plan.from_markdown(pasted).steps
    assert (greet.run, check.when) == ("echo Jo\xa0sé", 'steps.greet\xa0== "Jo\xa0sé"')
    assert holds(check.when, {"steps": {"greet": "Jo\xa0sé"}})


@pytest.mark.parametrize("encoding", SAVINGS)
def test_configuration_is_read_in_any_of_them(tmp_path, caplog, encoding):
    (tmp_path / "foreplan.toml").write_bytes(SAVINGS[encoding]('plans_dir = "pläne"\r\n'))
    assert settings.load(tmp_path, {}).config.plans_dir == "pläne"
    assert ('Windows-1252: "plans_dir = "pläne""' in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("line", ["lanes = 1", 'auto_approve = "none"', 'secrets = ["A"]', 'allow = "run"'])
@pytest.mark.parametrize(
    "table", ["resources", "roles", "agents", "mcp.a.env", "mcp.a.headers", "mcp.a.effects"]
)
def test_a_top_level_key_below_an_open_table_is_an_error(tmp_path, table, line):
    (tmp_path / "foreplan.toml").write_text(f'[mcp.a]\ncommand = ["a"]\n[{table}]\n\n{line}\n')
    with pytest.raises(ForeplanError) as refusal:
        settings.load(tmp_path, {})
    assert str(refusal.value) == (
        f'foreplan.toml:5: error: "{line.split()[0]}" is a top-level key, but is under [{table}]\n'
        "  Move it above the first [table], or rename it."
    )


def test_a_resource_may_share_its_name_with_a_key_that_takes_no_number(tmp_path):
    (tmp_path / "foreplan.toml").write_text("[resources]\nagents = 2\ntools = 1\n")
    assert settings.load(tmp_path, {}).config.resources == {"agents": 2, "tools": 1}
