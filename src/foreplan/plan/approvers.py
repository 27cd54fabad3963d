"""Who may make a decision, and under which name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from msgspec import Struct

from foreplan.errors import ForeplanError
from foreplan.plan.words import clip, listing, nearest

Groups: TypeAlias = Mapping[str, Sequence[str]]


class NotAllowed(ForeplanError):
    """The decision is for someone else."""


class Signature(Struct, frozen=True):
    """Whose decision it is."""

    name: str  # the name as given, which is enough for a decision that anyone may make
    proven: str  # the name that the host, the operating system or the database vouches for, if any
    false_name: bool = False  # the user gave another person's name, and may not vouch for it


class Restriction(Struct, frozen=True):
    approvers: list[str] | None = None  # people, and not groups. None is anyone
    barred: str | None = None  # the run's starter, if someone else must decide

    @staticmethod
    def of(names: Sequence[str], groups: Groups, barred: str | None) -> Restriction:
        people = dict.fromkeys(person for name in names for person in groups.get(name, (name,)))
        return Restriction(list(people) if names else None, barred)

    def __bool__(self) -> bool:
        return self.approvers is not None or self.barred is not None

    def __and__(self, other: Restriction) -> Restriction:
        """The restriction that admits only the people whom both admit."""
        ours, theirs = self.approvers, other.approvers
        both = theirs if ours is None else [it for it in ours if theirs is None or it in theirs]
        return Restriction(both, self.barred or other.barred)

    def admits(self, name: str) -> bool:
        if self.approvers is not None:
            return name in self.approvers and not self._bars(name)
        return not self or (bool(name) and not self._bars(name))

    def _bars(self, name: str) -> bool:
        return self.barred is not None and name.strip().casefold() == self.barred.strip().casefold()

    @property
    def who(self) -> str:
        if self.approvers is None:
            return f"anyone but {self.barred}, who started the run" if self.barred else "anyone"
        people = [it for it in self.approvers if not self._bars(it)]
        if not people:
            return "nobody, since no one meets all its conditions"
        return listing(people, 8) if len(people) > 8 else " or ".join(people)

    def signer(self, by: Signature | str, what: str) -> str:
        """The name to record for someone who wants to do `what`. A plain string counts as a proven name."""
        by = Signature(by, by) if isinstance(by, str) else by
        if not self:
            return by.name
        if by.false_name:
            raise NotAllowed(
                f'to {what} takes your own name, {by.proven}, and not "{clip(by.name)}"\n'
                f"  Nothing was recorded. Leave out --by. It is for {self.who}."
            )
        if not self.admits(by.proven):
            person = clip(by.proven) or "a decision that names nobody"
            why = ", having started the run" * self._bars(by.proven)
            raise NotAllowed(f"{person} may not {what}{why}\n  Nothing was recorded. It is for {self.who}.")
        return by.proven

    def judge(self, by: Signature, approves: bool, plan: str) -> str:
        """Like `signer`, for a decision on a plan. The run's starter is never barred from rejecting it."""
        if approves:
            return self.signer(by, f"approve {plan}")
        return Restriction(self.approvers).signer(by, f"reject {plan}")


def in_words(names: Sequence[str], not_starter: bool | None) -> str:
    """Who may decide, in words, with group names as the plan or policy writes them."""
    return (" or ".join(names) or "a person") + " other than the run's starter" * bool(not_starter)


def misspelt(names: Sequence[str], groups: Groups) -> Iterator[tuple[str, str]]:
    """Each unknown name that is close to a group's, with that group. It would be taken for a person."""
    for name in names:
        known = name in groups or any(name in people for people in groups.values())
        if not known and (close := nearest(name, groups, cutoff=0.8)):
            yield name, close
