import re
from pathlib import Path

from foreplan import settings
from foreplan.core.config import TemporalConfig

DOCS = Path(__file__).parents[2] / "docs"


def test_the_pages_settings_load(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "many-machines.md").read_text(), re.S)
    assert examples
    for example in examples:
        (tmp_path / "foreplan.toml").write_text(example)
        assert settings.load(tmp_path, {}).config.temporal.address.endswith(":7233")


def test_every_setting_is_documented():
    table = (DOCS / "configuration.md").read_text().partition("| `[temporal]` |")[2]
    assert [name for name in TemporalConfig.model_fields if f"`{name}`" not in table] == []
