"""Files as people save them."""

import random

import pytest

from foreplan.errors import PlanError
from foreplan.plan.encoding import decode


def test_text_comes_back_as_it_was_saved_however_odd_it_looks():
    dice = random.Random(1)
    for _ in range(200):
        text = "é " + "".join(dice.choices("abc ,\n#-1éüßÅ€“”\xa0§±", k=dice.choice([0, 3, 8, 30, 200])))
        for data in (text.encode(), text.encode("utf-8-sig"), f"\ufeff{text}".encode("utf-16-be")):
            assert (decode(data, "f").text, decode(data, "f").notice) == (text, None)
        guessed = decode(text.encode("cp1252"), "f")
        assert guessed.text == text
        assert guessed.notice


def test_a_guess_shows_the_letters_that_may_be_wrong():
    notice = decode("name,note\r\nBo,“ok”\r\nDvořák,x\r\n".encode("cp1250"), "rows.csv").notice
    assert str(notice) == (
        'rows.csv:3: warning: this file is not UTF-8, and is read as Windows-1252: "Dvoøák,x"\n'
        "  If that is misspelt, save it as UTF-8."
    )


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0", b"a\x81\x8d", "# Plan".encode("utf-16-le")])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(PlanError, match=r"f: error: this is not UTF-8 text.*\n  Save it as UTF-8"):
        decode(data, "f")
