"""The results as a Markdown table. Only tasks that both sides have finished count."""

from .world import Args

SIDES = ("foreplan", "reactive")
LONG = 10  # calls
SUMS = {
    "success": "Succeeded",
    "idle": "Made no effect",
    "violations": "Violations",
    "repeats": "Repeated effects",
    "model_calls": "Model calls",
    "input_tokens": "Input tokens",
    "cached_tokens": "Of those, cached",
    "output_tokens": "Output tokens",
    "seconds": "Seconds",
}


def report(rows: list[Args], scripted: bool) -> str:
    rows = [row | {"idle": not row["effects"]} for row in rows]
    by_side = [{row["task"]: row for row in rows if row["side"] == side} for side in SIDES]
    pairs = [(row, by_side[1][task]) for task, row in by_side[0].items() if task in by_side[1]]
    groups = {"All": pairs, f"{LONG} calls or more": [pair for pair in pairs if pair[0]["calls"] >= LONG]}
    for name, in_turn in (("Of those, subjects at once", False), ("Of those, one at a time", True)):
        groups[name] = [pair for pair in pairs if pair[0]["calls"] >= LONG and pair[0]["in_turn"] == in_turn]
    for kind in sorted({ours["kind"] for ours, _ in pairs}):
        groups[kind] = [pair for pair in pairs if pair[0]["kind"] == kind]
    if not scripted:  # giving up early is cheap, so costs compare best where both succeeded
        groups["Both succeeded"] = [pair for pair in pairs if all(row["success"] for row in pair)]
    hidden = ("success", "idle", "violations", "repeats", "seconds") if scripted else ()
    sums = {key: title for key, title in SUMS.items() if key not in hidden}
    table = [
        ["Tasks", "Side", *sums.values(), "Tokens / reactive"],
        ["---", "---", *["--:"] * (len(sums) + 1)],
    ]
    for name, group in groups.items():
        totals = [{key: sum(pair[n][key] for pair in group) for key in SUMS} for n in range(len(SIDES))]
        tokens = [total["input_tokens"] + total["output_tokens"] for total in totals]
        for side, total, spent in zip(SIDES, totals, tokens, strict=True) if group else ():
            share = f"{spent / tokens[1]:.2f}" if tokens[1] else ""
            table.append([f"{name} ({len(group)})", side, *(f"{total[key]:,.0f}" for key in sums), share])
    if not pairs:
        return "No task has been through both sides yet."
    note = (
        "Scripted replies, which say nothing about success. A token is four characters.\n\n"
        if scripted
        else ""
    )
    return note + "\n".join(f"| {' | '.join(cells)} |" for cells in table)
