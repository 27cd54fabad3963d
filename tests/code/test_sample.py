"""Six steps in four lanes, on the source of a real package with its own tests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.repos import fingerprint, git, write

SUITE = "python -m pytest -q -p no:cacheprovider"
STEPS = """
    ### [ ] rename: Rename dasherize to hyphenate
    - writes: `inflection/__init__.py`, `test_inflection.py`
    - check: `python -c "from inflection import hyphenate"`
    - effort: 30m

    ### [ ] shout: Add shout
    - writes: `inflection/__init__.py`
    - check: `python -c "from inflection import shout"`

    ### [ ] slugs: Add slugs
    - writes: `inflection/slugs.py`, `test_slugs.py`

    ### [ ] counts: Add counted nouns
    - writes: `inflection/counts.py`
    - check: `python -c "from inflection.counts import count; assert (s := count(2, 'ox')) == '2 oxen', s"`

    ### [ ] readme: Mention the new functions
    - writes: `README.rst`

    ### [ ] docs: Document them
    - needs: rename, shout, slugs, counts
    - writes: `docs`

    ## Acceptance
    - check: `python -c "import inflection.slugs, inflection.counts"`
"""
TOGETHER = "mark $name; for other in rename slugs counts readme; do await $other; done\n"
AGENTS = {
    "rename": TOGETHER + "perl -pi -e s/dasherize/hyphenate/ inflection/__init__.py test_inflection.py",
    "shout": """
        grep -q hyphenate inflection/__init__.py
        printf '\\n\\ndef shout(word):\\n    return word.upper()\\n' >> inflection/__init__.py
    """,
    "slugs": f"""
        if [ $FOREPLAN_ATTEMPT = 1 ]; then
          {TOGETHER}
          echo 'from inflection import dasherize as slug' > inflection/slugs.py
          echo 'from inflection.slugs import slug' > test_slugs.py
          echo 'def test_slug(): assert slug("a_b") == "a-b"' >> test_slugs.py
          {SUITE} test_slugs.py
          until git -C "$SHOP/my projéct" grep -q hyphenate foreplan/work; do sleep 0.1; done
        else
          told "cannot import name 'dasherize'"
          perl -pi -e s/dasherize/hyphenate/ inflection/slugs.py
        fi
    """,
    "counts": f"""
        if [ $FOREPLAN_ATTEMPT = 1 ]; then
          {TOGETHER}
          echo 'from inflection import pluralize' > inflection/counts.py
          echo 'def count(n, word): return f"{{n}} {{word}}"' >> inflection/counts.py
        else
          told 'AssertionError: 2 ox'
          perl -pi -e 's/{{word}}/{{pluralize(word)}}/' inflection/counts.py
        fi
    """,
    "readme": TOGETHER + "echo 'See also slugs and counts.' >> README.rst",
    "docs": """
        python -c 'from inflection import hyphenate, shout, slugs, counts'
        echo '.. autofunction:: shout' >> docs/index.rst
    """,
}


def test_every_commit_is_green_and_the_checkout_is_untouched(shop, tmp_path):
    source = Path(os.environ.get("FOREPLAN_TEST_SAMPLE", "/nowhere"), "inflection-0.5.1")
    if not source.is_dir():
        stop = pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip
        stop("the sample is not there: run .ci/install-sample DIR and set FOREPLAN_TEST_SAMPLE=DIR")
    shutil.copytree(source, shop.folder, dirs_exist_ok=True)
    shop.configure("lanes = 4", f'check = ["{SUITE}"]')
    shop.plan(STEPS, **AGENTS)
    write(shop.folder, {"setup.cfg": "staged"})
    shop.git("add setup.cfg")
    write(shop.folder, {"inflection/__init__.py": "unstaged, and broken", "notes.txt": "untracked"})
    before = fingerprint(shop.folder)

    result = shop.run()

    attempts = {step["id"]: step["attempts"] for step in result["steps"] if step["id"] != "acceptance"}
    assert attempts == {"rename": 1, "shout": 1, "slugs": 2, "counts": 2, "readme": 1, "docs": 1}
    assert sorted(shop.landed()) == sorted(attempts)
    assert any("starts from HEAD" in note for note in result["notes"])
    ticked = before["plans/work.md"].replace(b"[ ]", b"[x]")
    assert fingerprint(shop.folder) == before | {"plans/work.md": ticked}
    assert not shop.git("stash list")

    git(tmp_path, "clone", "-q", shop.folder, clone := tmp_path / "clone")
    for landed in shop.git("rev-list main..foreplan/work").split():
        git(clone, "checkout", "-q", landed)
        git(clone, "clean", "-fdxq")  # bytecode from this second would hide an edit of the same length
        done = subprocess.run(SUITE, shell=True, cwd=clone, capture_output=True, text=True)
        assert done.returncode == 0 and int(done.stdout.split(" passed")[0].split()[-1]) > 400, done.stdout
