"""One customer's request, from the goal to the end of its run. It sees no expected call or answer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foreplan import Decision, ForeplanError, Project, Prompt

from .shop import Shop

GOAL = """\
You serve one customer of a shop, under these rules.

<rules>
{rules}
</rules>

There will be no conversation. Below is all that the customer would say in one, written as directions to \
them. Carry out what they would have agreed to by its end, after every condition, fallback and change of \
mind, as far as the rules allow; leave undone what the rules forbid. Their approval of your plan is their \
explicit confirmation, so add no question, `ask` or `confirm`. Calls may run side by side. The plan's \
`output` is your reply to them: say briefly what was done and what could not be, and answer all that they \
would have asked along the way, with the figures, also about a course that then falls through.

<customer>
{request}
</customer>"""

# The shop's rules, as far as a policy can hold them.
POLICY = [
    {
        "tool": name,
        "after": ["get_order_details"],
        "same": ["order_id"],
        "require": f"after.get_order_details.status == '{status}'",
        "max_calls": 1,
    }
    for status, names in {
        "pending": (
            "cancel_pending_order",
            *(f"modify_pending_order_{it}" for it in ("address", "items", "payment")),
        ),
        "delivered": ("exchange_delivered_order_items", "return_delivered_order_items"),
    }.items()
    for name in names
]
MOST_APPROVALS = 10


@dataclass
class Customer:
    """Says yes to everything, and counts each time that they are asked anything."""

    asked: list[str] = field(default_factory=list)

    async def decide(self, prompt: Prompt) -> Decision | None:
        if len(self.asked) >= MOST_APPROVALS or prompt.kind in ("doubt", "output", "budget"):
            return None
        self.asked.append(prompt.kind)
        wants_text = prompt.kind == "question"
        return Decision("I have said all that I know." if wants_text else True, by="customer")


async def serve(shop: Shop, rules: str, request: str, folder: Path, model: str | None) -> dict[str, Any]:
    """`folder` is the project, whose foreplan.toml says which agent plans."""
    customer, allow = Customer(), ["tool:*", "ask", "role:planner"]
    with Project(
        folder, tools=shop.tools(), model=model, approver=customer, allow=allow, policy=POLICY
    ) as project:
        project.model("planner", required=True)
        try:
            plan = await project.aplan(GOAL.format(rules=rules, request=request))
            plan.save(folder / "plan.md")
            result = await project.arun(folder / "plan.md")
        except ForeplanError as error:
            return {"state": "refused", "reason": str(error), "output": None, "approvals": customer.asked}
    return {
        "state": result.state,
        "reason": result.reason,
        "output": result.output,
        "approvals": customer.asked,
    }
