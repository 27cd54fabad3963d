"""The base of the records that are made for each step."""

from msgspec import Struct


class Record(Struct, eq=False):
    """Like a dataclass with slots, but built in C, since each step has a dozen. Compared by identity."""

    def __repr__(self) -> str:
        return object.__repr__(self)  # its fields may lead to the whole run


class Leaf(Record, gc=False):
    """A record from which nothing leads back to a node, so that the cycle collector need not look."""
