"""The base of the records that are made for each step."""

from msgspec import Struct


class Record(Struct, eq=False):
    """Like a dataclass with slots, but made in C: a step has a dozen. Each is equal only to itself."""

    def __repr__(self) -> str:
        return object.__repr__(self)  # its fields may lead to the whole run


class Leaf(Record, gc=False):
    """A record from which nothing leads back to a node, so that the cycle collector need not look."""
