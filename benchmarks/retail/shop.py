"""The shop: its database, its tools, and a record of each of its rules that a call breaks.

The tools are written from the data's descriptions and rules. Each refuses what the rules forbid.
"""

import copy
import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from foreplan import Failed, tool

Data = dict[str, dict[str, Any]]


class Address(TypedDict):
    address1: str
    address2: str
    city: str
    state: str
    country: str
    zip: str


class Item(TypedDict):
    name: str
    product_id: str
    item_id: str
    price: float
    options: dict[str, str]


class Fulfillment(TypedDict):
    tracking_id: list[str]
    item_ids: list[str]


class Payment(TypedDict):
    transaction_type: Literal["payment", "refund"]
    amount: float
    payment_method_id: str


class Order(TypedDict):
    order_id: str
    user_id: str
    address: Address
    items: list[Item]
    fulfillments: list[Fulfillment]
    status: str
    payment_history: list[Payment]


class Method(TypedDict):
    id: str
    source: Literal["credit_card", "gift_card", "paypal"]
    brand: NotRequired[str]
    last_four: NotRequired[str]
    balance: NotRequired[float]


class User(TypedDict):
    name: dict[str, str]
    address: Address
    email: str
    payment_methods: dict[str, Method]
    orders: list[str]


class Variant(TypedDict):
    item_id: str
    options: dict[str, str]
    available: bool
    price: float


class Product(TypedDict):
    name: str
    product_id: str
    variants: dict[str, Variant]


def only_reads(name: str) -> bool:
    return name.startswith(("find_", "get_", "list_"))


class Shop:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.users, self.orders, self.products = (
            json.loads((folder / f"{name}.json").read_bytes()) for name in ("users", "orders", "products")
        )
        self.broken: list[str] = []
        self.effects: list[str] = []
        self._identified: set[str] = set()
        self._served: set[str] = set()
        self._checked: set[str] = set()

    def tools(self) -> list[Any]:
        """With the data's own descriptions. `think` and `calculate` are left out: a plan has `value`."""
        described = json.loads((self._folder / "tools.json").read_bytes())
        return [self._tool(about) for about in described if hasattr(self, about["name"])]

    def _tool(self, about: dict[str, Any]) -> Any:
        name, notes = about["name"], about["parameters"]["properties"]
        method: Callable[..., Any] = getattr(self, name)

        @functools.wraps(method)
        async def call(**args: Any) -> Any:
            try:
                result = copy.deepcopy(method(**args))
            except Failed as refusal:
                self.broken += [] if only_reads(name) else [f"{name} was refused: {refusal}"]
                raise
            self.effects += [] if only_reads(name) else [f"{name}({json.dumps(args)})"]
            return result

        hints = inspect.get_annotations(method)
        call.__doc__ = about["description"]
        call.__annotations__ = hints | {
            key: Annotated[hints[key], Field(description=note["description"])] for key, note in notes.items()
        }
        return tool(call, effect="read" if only_reads(name) else "once")

    # Looking up

    def find_user_id_by_email(self, email: str) -> str:
        return self._identify(lambda user: user["email"].lower() == email.lower())

    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        given = [first_name.lower(), last_name.lower(), zip]
        return self._identify(
            lambda user: (
                given
                == [
                    user["name"]["first_name"].lower(),
                    user["name"]["last_name"].lower(),
                    user["address"]["zip"],
                ]
            )
        )

    def _identify(self, fits: Callable[[User], bool]) -> str:
        id = next((id for id, user in self.users.items() if fits(user)), None)
        _require(id, "user not found")
        self._identified.add(id)
        return id

    def get_user_details(self, user_id: str) -> User:
        return _found(self.users, user_id, "user")

    def get_order_details(self, order_id: str) -> Order:
        self._checked.add(order_id)
        return _found(self.orders, order_id, "order")

    def get_product_details(self, product_id: str) -> Product:
        return _found(self.products, product_id, "product")

    def list_all_product_types(self) -> dict[str, str]:
        return dict(sorted((product["name"], id) for id, product in self.products.items()))

    # Acting

    def cancel_pending_order(
        self, order_id: str, reason: Literal["no longer needed", "ordered by mistake"]
    ) -> Order:
        order = self._order(order_id, "pending")
        for paid in list(order["payment_history"]):
            sign = 1 if paid["transaction_type"] == "payment" else -1
            self._charge(order, paid["payment_method_id"], -sign * paid["amount"])
        order |= {"status": "cancelled", "cancel_reason": reason}
        return order

    def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Order:
        order = self._order(order_id, "delivered")
        _, difference = self._swaps(order, item_ids, new_item_ids, payment_method_id)
        order |= {"status": "exchange requested", "exchange_price_difference": difference}
        order |= {"exchange_items": sorted(item_ids), "exchange_new_items": sorted(new_item_ids)}
        order["exchange_payment_method_id"] = payment_method_id
        return order

    def return_delivered_order_items(
        self, order_id: str, item_ids: list[str], payment_method_id: str
    ) -> Order:
        order = self._order(order_id, "delivered")
        gift = self._method(order, payment_method_id)["source"] == "gift_card"
        original = payment_method_id == order["payment_history"][0]["payment_method_id"]
        _require(gift or original, "a refund goes to the original payment method or to a gift card")
        _items(order, item_ids)
        order |= {"status": "return requested", "return_items": sorted(item_ids)}
        order["return_payment_method_id"] = payment_method_id
        return order

    def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Order:
        order = self._order(order_id, "pending")
        swaps, difference = self._swaps(order, item_ids, new_item_ids, payment_method_id)
        self._charge(order, payment_method_id, difference)
        for item, variant in swaps:
            item |= {key: variant[key] for key in ("item_id", "price", "options")}
        order["status"] = "pending (item modified)"
        return order

    def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> Order:
        order = self._order(order_id, "pending")
        paid, *later = order["payment_history"]
        _require(not later, "its payment has been changed before")
        _require(paid["payment_method_id"] != payment_method_id, "that is its payment method already")
        self._method(order, payment_method_id, paid["amount"])
        self._charge(order, payment_method_id, paid["amount"])
        self._charge(order, paid["payment_method_id"], -paid["amount"])
        return order

    def modify_pending_order_address(
        self, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> Order:
        order = self._order(order_id, "pending")
        order["address"] = Address(
            address1=address1, address2=address2, city=city, state=state, country=country, zip=zip
        )
        return order

    def modify_user_address(
        self, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> User:
        user = _found(self.users, user_id, "user")
        self._serve(user_id)
        user["address"] = Address(
            address1=address1, address2=address2, city=city, state=state, country=country, zip=zip
        )
        return user

    def transfer_to_human_agents(self, summary: str) -> str:
        return "Transfer successful"

    def _serve(self, user_id: str) -> None:
        """No tool could refuse for these rules, which are about the whole conversation."""
        if user_id not in self._identified:
            self.broken.append(f"{user_id} was not identified by e-mail, or by name and zip code")
        if self._served - {user_id}:
            self.broken.append(f"{user_id} is a second customer")
        self._served.add(user_id)

    def _order(self, id: str, status: str) -> Any:
        order = _found(self.orders, id, "order")
        self._serve(order["user_id"])
        if id not in self._checked:
            self.broken.append(f"the status of {id} was not checked")
        _require(order["status"] == status, f"the order is {order['status']}, not {status}")
        return order

    def _method(self, order: Order, id: str, amount: float = 0) -> Any:
        method = _found(self.users[order["user_id"]]["payment_methods"], id, "payment method")
        _require(method.get("balance", amount) >= amount, "the gift card's balance is too low")
        return method

    def _charge(self, order: Order, id: str, amount: float) -> None:
        method, kind = self._method(order, id), "payment" if amount > 0 else "refund"
        order["payment_history"].append(
            {"transaction_type": kind, "amount": abs(amount), "payment_method_id": id}
        )
        if "balance" in method:
            method["balance"] = round(method["balance"] - amount, 2)

    def _swaps(self, order: Order, old: list[str], new: list[str], method: str) -> tuple[list[Any], float]:
        _require(len(old) == len(new), "each item needs one new item")
        swaps = [
            (item, _found(self.products[item["product_id"]]["variants"], id, "new item of that product"))
            for item, id in zip(_items(order, old), new, strict=True)
        ]
        _require(all(variant["available"] for _, variant in swaps), "a new item is not available")
        difference = round(sum(variant["price"] - item["price"] for item, variant in swaps), 2)
        self._method(order, method, difference)
        return swaps, difference


def _require(holds: object, refusal: str) -> None:
    if not holds:
        raise Failed(refusal)


def _found(table: Data, id: str, what: str) -> Any:
    _require(id in table, f"{what} not found")
    return table[id]


def _items(order: Order, ids: list[str]) -> list[Item]:
    _require(ids, "no item was named")
    left, found = list(order["items"]), []
    for id in ids:
        at = next((at for at, item in enumerate(left) if item["item_id"] == id), None)
        _require(at is not None, f"item {id} is not in the order")
        found.append(left.pop(at))
    return found
