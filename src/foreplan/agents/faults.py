"""What a provider's error means, whichever agent passes it on, and what follows from that."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from foreplan.errors import Failed, ForeplanError, OverBudget, Overloaded, RateLimited, Retry

Fault = Literal[
    "budget", "oversized", "credit", "context", "refusal", "model", "busy", "limit", "login", "transient"
]


@dataclass(frozen=True)
class Row:
    fault: Fault
    codes: str = ""  # types and codes of errors, as each provider or agent spells them
    words: str = ""  # a pattern for its message
    statuses: tuple[int, ...] = ()


# The first row that fits decides. What no wait can mend comes first, since providers send much of it as
# a 429 or a plain 400, and agents then pass it on as a rate limit.
TABLE = (
    Row("budget", "error_max_budget_usd"),
    Row("oversized", words=r"request too large for .* (per min|TPM)"),
    Row(
        "credit",
        "billing_error insufficient_quota enforced_spend_limit_reached ModelQuotaExceededError "
        "billing_hard_limit_reached credit_balance_exhausted organization_spend_limit_exceeded "
        "project_spend_limit_exceeded organization_usage_limit_exceeded "
        "provider.quota provider.free-limit provider.budget-limit provider.model-budget-limit",
        r"out of credits|spend cap|credit balance is too low|specified (workspace )?API usage limits"
        r"|^quota exceeded\. check your plan|upgrade to plus:|insufficient (balance|credits)",
        (402,),
    ),
    Row(
        "context",
        "context_length_exceeded request_too_large contextWindowExceeded ContextOverflowError "
        "ModelContextWindowExceededError",
        r"prompt is too long|ran out of room in the model|maximum context length|exceeds the context window",
        (413,),
    ),
    Row(
        "refusal",
        "refusal content_filter content_policy_violation cyber_policy cyberPolicy provider.content-filter "
        "ContentFilterError",
        r"content (management|filtering) policy|flagged (for|as) (possible|potentially)",
    ),
    Row(
        "model",
        "model_not_found provider.no-route ProviderModelNotFoundError ModelNotFoundError",
        r"model is not supported|unsupported model|^model not found",
        (404,),
    ),
    Row(
        "busy",
        "overloaded overloaded_error server_is_overloaded serverOverloaded ModelUnavailableError",
        r"at capacity|experiencing high demand|\boverloaded\b",
        (503, 529),
    ),
    Row(
        "limit",
        "rate_limit rate_limit_error rate_limit_exceeded usageLimitExceeded ModelRateLimitError "
        "provider.rate-limit provider.chatgpt-limit provider.go-limit",
        r"hit your (usage |session |weekly )?limit|rate[ -]limit(ed| reached| exceeded)|too many requests",
        (429,),
    ),
    Row(
        "login",
        "authentication_failed authentication_error unauthorized provider.auth ProviderAuthError "
        "ModelAuthenticationError",
        r"^missing environment variable|(log ?|sign )in again|^authentication required|API key not valid",
        (401, 403),
    ),
    Row("model", "ModelRequestRejectedError UserError"),  # any other request that can never be taken
)
_STATUS = re.compile(r'\b(?:status(?: ?code)?|HTTP|Error|code)\\?"?:? ?([45]\d\d)\b', re.I)


@dataclass(frozen=True)
class Trouble:
    """An error as it was reported."""

    message: str
    codes: Collection[object] = ()
    status: int | None = None
    after: float | None = None  # seconds until a limit lifts
    quoted: bool = False  # the message is the model's own text, which may say anything

    @property
    def fault(self) -> Fault:
        message = "" if self.quoted else self.message
        stated = _STATUS.search(message)
        status = self.status or (stated and int(stated[1]))
        # Agents often quote the provider's JSON, which holds its code.
        codes = {*map(str, self.codes), *re.findall(r'(?:type|code)\\?": ?\\?"([\w.-]+)', message)}
        for row in TABLE:
            worded = row.words and re.search(row.words, message, re.I)
            if worded or status in row.statuses or codes.intersection(row.codes.split()):
                return row.fault
        return "transient"

    def error(self, who: str, said: str, sign_in: str) -> Exception:
        """The exception to raise for it.

        `who` names the agent, `said` is the message with secrets hidden, and `sign_in` is the remedy for a
        refused login.
        """
        after = _wait(self.message) if self.after is None else self.after
        match self.fault:
            case "budget":
                return over_budget(who)
            case "limit":
                return RateLimited(f"{who} is rate limited ({said})", after=after)
            case "busy":
                return Overloaded(f"{who} is overloaded ({said})", after=after)
            case "refusal":
                return Failed(f"{who} refused the task: {said}\n  Reword the step, or choose another model.")
            case "context":
                return Failed(
                    f"the task is too large for the context of {who} ({said})\n"
                    "  Split the step, or choose a model with a larger context."
                )
            case "oversized":
                what = "may not send a request this large, however long it waits"
                remedy = "Raise the account's limit of tokens a minute, or choose another model."
            case "credit":
                what = "has no credit left"
                remedy = "Add credit to the account or raise its spending limit, or choose another model."
            case "login":
                what, remedy = "is not signed in", sign_in
            case "model":
                what = "cannot use its model"
                remedy = "Check the model's name and settings under [roles] or [agents] in foreplan.toml."
            case "transient":
                return Retry(f"{who} gave no answer ({said})", after=after)
        return ForeplanError(f"{who} {what} ({said})\n  {remedy}")


def over_budget(who: str) -> OverBudget:
    return OverBudget(f"{who} spent the rest of the budget\n  Raise usd under [budget] in foreplan.toml.")


def _wait(message: str) -> float | None:
    """The seconds until a limit lifts, where only the error's message tells."""
    if match := re.search(r"try again in (\d+(?:\.\d+)?) ?s", message, re.I):
        return float(match[1])
    if not (match := re.search(r"try again at (?:(\w+ \d+)\w*(, \d+) )?(\d+:\d+ [AP]M)", message, re.I)):
        return None
    now = datetime.now()
    day = match[1] + match[2] if match[1] else f"{now:%b %d, %Y}"
    try:
        at = datetime.strptime(f"{day} {match[3]}", "%b %d, %Y %I:%M %p") + timedelta(minutes=1)
    except ValueError:
        return None
    return (at - now).total_seconds() if at > now else None
