"""Mistakes in `[groups]`, and in the lists of approvers that name them."""

from collections.abc import Iterator

from foreplan.core.config import ApprovalConfig, Config
from foreplan.plan.approvers import misspelt
from foreplan.plan.catalogue import Rule

Key = tuple[str | int, ...]


def problems(config: Config) -> Iterator[tuple[Key, str, str]]:
    for name, people in config.groups.items():
        if not people or not all(map(str.strip, people)):
            yield ("groups", name), f'the group "{name}" needs names', 'Write it like ["ann", "bob"].'
        for other in config.groups.keys() & people:
            yield ("groups", name), f'the group "{name}" holds the group "{other}"', "List its people."
    tables: list[tuple[Key, ApprovalConfig | Rule]] = [(("approval",), config.approval)]
    tables += ((("policy", index), rule) for index, rule in enumerate(config.policy))
    for key, table in tables:
        where, what = (*key, "approvers"), f'"{key[0]}.approvers"'
        names = table.approvers
        if "approvers" in table.model_fields_set and not (names and all(map(str.strip, names))):
            yield where, f"{what} needs names", "Name groups or people. To let anyone decide, remove it."
        for name, group in misspelt(names, config.groups):
            yield where, f'{what} has "{name}", which is no group', f'Did you mean "{group}"?'
