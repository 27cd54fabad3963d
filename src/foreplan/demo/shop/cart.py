"""A shop's cart. Amounts are in cents, and the examples are its tests."""


def line_total(price: int, quantity: int) -> int:
    """
    >>> line_total(250, 2)
    500
    """
    return price * quantity


def postage(subtotal: int) -> int:
    """
    >>> postage(1000)
    495
    """
    return 495


def money(cents: int) -> str:
    """
    >>> money(495)
    '$4.95'
    """
    return f"${cents / 100:.2f}"


def total(*lines: tuple[int, int]) -> str:
    """
    >>> total((250, 2), (100, 1))
    '$10.95'
    """
    subtotal = sum(line_total(price, quantity) for price, quantity in lines)
    return money(subtotal + postage(subtotal))
