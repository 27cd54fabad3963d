"""Sealing, revealing, redacting and masking."""

import json
from datetime import date
from decimal import Decimal

import pytest

from foreplan.core.hashing import fingerprint
from foreplan.plan import values
from foreplan.plan.secrets import Secrets, SecretUnavailable, mask, shown

KEY = 'first "line" é\nsecond/line'
VARIABLES = {"PIN": "48151623", "KEY": KEY, "DAY": "1984-04-01"}
HOLDERS = [
    "pin 48151623, twice 48151623",
    48151623,
    -948151623.5,
    Decimal("48151623.00"),
    values.Number("0.481516230"),
    date(1984, 4, 1),
    {"48151623": 1, "a 48151623": 2},
    KEY,
    json.dumps(KEY),
    "second/line",
    "https://x/?k=second%2Fline",
]


@pytest.mark.parametrize("value", HOLDERS, ids=repr)
def test_a_secret_of_any_type_is_stored_as_a_placeholder_and_comes_back(value):
    sealed = Secrets(VARIABLES).seal({"x": [value]})
    stored = values.encode(sealed)
    for text in (stored, values.dumps(sealed), repr(sealed)):
        assert not any(part in text for part in ("48151623", "1984", "first", "second"))
    assert "[redacted]" in json.dumps(values.public(sealed))
    assert fingerprint(sealed) == fingerprint(values.decode(stored))
    [back] = Secrets(VARIABLES).reveal(values.decode(stored))["x"]
    assert (type(back), str(back)) == (type(value), str(value))


@pytest.mark.parametrize(("now", "said"), [({"PIN": "48151624"}, "has changed"), ({}, "is not set")])
def test_a_secret_that_has_changed_or_gone_is_not_guessed(now, said):
    with pytest.raises(SecretUnavailable, match=f"PIN, which {said}.*\n  Set PIN"):
        Secrets(now).reveal(Secrets(VARIABLES).seal([48151623]))


def test_data_that_spells_a_placeholder_gets_no_secret():
    secrets = Secrets(VARIABLES)
    stored = values.encode(secrets.seal("48151623"))
    forged = ["[redacted]", stored, json.loads(stored), json.loads(stored)["$typed"], Decimal(1)]
    assert secrets.reveal(values.decode(values.encode(secrets.seal(forged)))) == forged


def test_redacting_twice_changes_nothing():
    secrets = Secrets({"A": "act", "EMPTY": " "})
    assert secrets.redact(secrets.redact("an act")) == "an [redacted]"
    assert secrets.found_in("an act") == ["A"] and not Secrets({"EMPTY": ""})


@pytest.mark.parametrize(
    "url",
    [
        "postgres://app:{}@db.example:5432/prod",
        "redis://:{}@cache",
        "postgresql+psycopg://me@corp:{}@[::1]/db",
        '{{"a": "amqp://u:{}@mq", "b": "ann@example.com"}}',
        "jdbc:postgresql://db/prod?user=app&password={}&ssl=true",
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "p@ss:w%2Frd", "12345", "a/b+c=="])
def test_the_password_of_a_url_is_masked(url, password):
    assert mask(url.format(password)) == url.format("[redacted]") == mask(url.format("[redacted]"))


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8443/@ann?to=a@b.org",
        "ssh://git@host:22/repo.git",
        "docker://alpine:3.19@sha256:abc",
        "postgres://app:$PGPASSWORD@db and postgres://app:{{inputs.pw}}@db",
        "http://[::1]:80/a@b",
    ],
)
def test_a_url_without_a_password_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize("size", range(4, 24))
def test_a_message_that_was_clipped_keeps_no_part_of_a_secret_or_password(size):
    token = "tok_tok_ABCDEFGHIJKLMNOP"
    clipped = f"got 'x{token[:size]}…{token[-size:]}y', to… or not"
    assert Secrets({"TOKEN": token}).redact(clipped) == "got 'x[redacted]…[redacted]y', to… or not"
    assert mask(f"got db://app:{token[:size]}…") == "got db://app:[redacted]…"


@pytest.mark.parametrize(
    "text",
    [
        "host=db port=5432 password={} dbname=shop",
        'psql "password={} host=db"',
        "Server=db;User Id=app;Password={};Encrypt=yes",
        "Data Source=db; PWD={}",
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "p@ss,w=rd", "'two words'"])
def test_the_password_of_a_connection_string_is_masked(text, password):
    masked = text.format("[redacted]")
    assert mask(text.format(password)) == masked == mask(masked)
    assert shown({"dsn": [text.format(password)]}) == {"dsn": [masked]}


@pytest.mark.parametrize(
    "text", ["connect(host=host, password=password)", "host=db password=$PASSWORD", "user=a password=b"]
)
def test_what_is_no_connection_string_is_left_alone(text):
    assert mask(text) == text


def test_the_password_of_a_secret_url_is_secret_by_itself():
    secrets = Secrets({"DB": "postgres://app:s3cret%40pass@db/shop", "DEV": "postgres://a:postgres@db"})
    said = "postgres refused s3cret@pass, given as s3cret%40pass"
    assert secrets.redact(said) == "postgres refused [redacted], given as [redacted]"
    assert secrets.reveal(secrets.seal(said)) == said
