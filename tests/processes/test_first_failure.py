"""A command stops at its first failure, and otherwise means what it means to /bin/sh."""

import os
import shutil
import subprocess
import sys

import pytest

from foreplan.processes.strict import script

# /bin/sh is dash on Debian, and bash on macOS and Fedora.
SHELLS = {os.path.realpath(path) for path in ("/bin/sh", shutil.which("bash") or "/bin/sh")}
SHELLS |= set(os.environ.get("FOREPLAN_TEST_SHELLS", "").split())
FLOOD = f"{sys.executable} -S -c 'for n in range(10**6): print(n)'"


@pytest.fixture(params=sorted(SHELLS))
def sh(request, tmp_path):
    def run(command, purpose=None):
        folder = tmp_path / str(purpose)
        folder.mkdir()
        text = script(command, purpose) if purpose else command
        options = {"executable": request.param, "cwd": folder, "stdin": subprocess.DEVNULL}
        done = subprocess.run(["sh", "-c", text], capture_output=True, text=True, **options)
        return done.returncode, done.stdout, done.stderr

    return run


FAILURES = [
    "fail",
    "fail; echo BAD",
    "fail | cat",
    "echo a | fail | cat",
    "{ echo a; fail; } | head -1 >/dev/null",
    "{ fail; echo BAD; } | cat",
    "fail | true",
    "yes | { head -1 >/dev/null; fail; }",
    "fail | cat && echo BAD",
    "fail | cat || exit",
    "fail && echo BAD",
    "true && fail && echo BAD",
    "false || fail",
    "[ -d . ] && fail",
    "(fail; echo BAD)",
    "(fail; echo BAD) && echo BAD",
    "{ fail; echo BAD; } || exit",
    "f() { fail; echo BAD; }\nf && echo BAD",
    "if true; then fail && echo BAD; fi",
    "case a in a) fail | cat;; esac",
    "for n in 1 2; do [ $n = 1 ] || echo BAD; fail && true; done",
    "for n in 1 2\ndo\n  [ $n = 2 ] || fail # why\ndone && echo BAD",
    "echo a | while read -r n; do fail; done",
    "x=$(fail)",
    "x=$(fail | cat)",
    "x=`fail; echo a`",
    'echo "BAD/$(fail)"',
    "export x=$(fail)",
    "x=$(fail) echo BAD",
    "for n in a $(fail); do echo BAD; done",
    "cat <<EOF | fail | cat\na | b\nEOF",
    "fail & wait $!",
    "exec 8>a 7>b; fail | cat",
]


@pytest.mark.parametrize("line", FAILURES)
def test_the_first_failure_ends_a_command_with_its_status(sh, line):
    command = f"fail() {{ sh -c 'exit 7'; }}\necho before\n{line}\necho BAD"
    assert sh(command, "run")[:2] == sh(command, "check")[:2] == (7, "before\n")


@pytest.mark.parametrize(
    ("line", "in_a_run"),
    [("! true", 1), ("test -f x && test -f y", 1), ("test -f x && ./verify x", 0), ("kill -PIPE $$", -13)],
)
def test_in_a_check_every_test_counts(sh, line, in_a_run):
    assert sh(f"{line}\ntrue", "check")[0] == (in_a_run or 1)
    assert sh(f"{line}\ntrue", "run")[0] == in_a_run


def test_a_signal_is_not_hidden_by_the_failure_that_it_causes(sh):
    assert sh("sh -c 'kill -9 $$' | grep -q a", "run")[0] == 137
    assert sh("sh -c 'kill -PIPE $$' | cat", "check")[0] == 141  # its reader was still there


@pytest.mark.parametrize(
    "command",
    [
        "seq 1000000 | head -1; echo on",
        "yes | cat | grep -q y && echo on",
        "x=$(yes | head -1) || echo no; echo $x",
        f"{FLOOD} | head -1",
        f"{FLOOD} 2>&1 | cat | grep -m1 5",
        r"echo 'a\tb' {1,2}; echo -n c; echo -e d",
        "false || echo on; false | cat || true; echo on",
        "if { echo a; false; } | grep -q a; then echo yes; else echo no; fi",
        "! false; [ -f x ] && rm x; command -v no-such && echo no; echo on",
        "if true; then [ -f x ] && rm x; fi; echo on",
        "for n in 1 2 3; do [ $n = 2 ] && continue; echo $n; done; echo on",
        "false && { echo no; exit 3; }\necho on",
        "[ -f x ] && echo no",
        "false; code=$?; echo $code",
        "false\nif [ $? = 1 ]; then echo one; fi; false; case $? in 1) echo;; esac",
        "false || echo $? $(echo a) | cat",
        "set +e; false; echo on; false && true; for n in 1 2; do false; done; echo on",
        'test -z "$(grep a /dev/null)"; [ `grep -c a /dev/null` = 0 ]',
        'a=1 b=$(echo "$a") env | grep ^a=; set -- $(echo x y) "$(echo x y)"; echo $# "$@" | cat',
        "cat <<'EOF' | tr a b; cat <<-X\na; false | $(\nEOF\n\t$(echo c)\n\tX\necho d",
        "x=$(cat <<EOF\na\nEOF\n)\necho $x $(cat <<EOF\nb\nEOF\n) # it's | done\necho \\\n c",
        "echo a |\n # why\n cat &&\n echo b",
        "true; sleep 0 & wait; sleep 0 &\nwait $!; for n in 1; do sleep 0 & done; (sleep 0 &); echo on",
        "f() { echo $1 | cat; return 3; }; f a || echo $?; trap 'echo bye' EXIT; echo b | cat; exit 4",
        'echo ${x:-$(echo "a)")} $((1 | (2))) "${y:-it}" \'$(\' a#b',
        "case b in a|b) echo c; echo d;; *) ;; esac",
        "set -u; IFS=:; echo a | cat; n=0; while [ $n -lt 2 ]; do n=$((n + 1)); done >/dev/null; echo $n",
        "exec 8>&1; echo a | cat >&8; cd /; echo a | cd /tmp; pwd",
        "echo a; if",
        "",
    ],
)
def test_what_does_not_fail_means_what_it_did(sh, command):
    assert sh(command, "run")[:2] == sh(command)[:2]


def test_the_shell_still_names_the_right_line(sh):
    assert sh("true | cat\n\nno-such-program", "run") == sh("true | cat\n\nno-such-program")


@pytest.mark.parametrize(
    ("probe", "status"),
    [
        ("true\nfalse", 1),
        ("test -f x && cat x", 1),
        ("test -f x || exit 1\necho id", 1),
        ("for n in 1 2; do test -f $n && exit 0; done; exit 1", 1),
        ("echo a | grep b | grep -q c", 1),
        ("cat ledger 2>/dev/null | grep -q paid", 1),
        ('[ -n "$(grep a /dev/null)" ]', 1),
        ('[ "$(grep a /dev/null | wc -l)" -eq 0 ]', 0),
        ("seq 1000000 | grep -q 5", 0),
        ("false; [ $? = 1 ]", 0),
        ("false\ngrep -q paid /dev/null", None),
        ("false\ntrue", None),
        ("false | grep -q paid", None),
        ("! false | grep -q unpaid", None),
        ("if false | grep -q paid; then exit 0; fi; exit 1", None),
        ("false | grep -q paid || exit 1", None),
        ('test "$(false)" = paid', None),
        ("for n in 1 2; do false; done; exit 1", None),
    ],
)
def test_a_probe_is_quiet_only_if_nothing_but_its_answer_failed(sh, probe, status):
    code, _, stderr = sh(probe, "probe")
    assert stderr.startswith("foreplan: ") if status is None else (code, stderr) == (status, "")
