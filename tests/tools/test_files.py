"""Tool files as modules: each finds its own neighbours, and other processes find it."""

import json
import subprocess
import sys

import pytest

# Imports change the whole process, so each test has one of its own.
PRELUDE = """
import asyncio, json, sys
from foreplan.core.config import Config
from foreplan.tools.toolbox import Toolbox

def box(root, *entries):
    toolbox = Toolbox(root, Config(tools=entries))
    toolbox.specs()
    return toolbox

def say(*calls):
    print(json.dumps([asyncio.run(toolbox.read(name, {})) for toolbox, name in calls]))
"""
HEAD = "from foreplan import tool\n"
POOL = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

def pooled(work, method="spawn"):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context(method)) as pool:
        return pool.submit(work).result()
"""


def run(folder, script, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def region(name):
    """A folder whose tool finds its account in every way that an import can."""
    return {
        f"{name}/tools.py": f"""{HEAD}
import importlib, os, sys
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "vendor"))
import settings, bank.rates, vendored, email
import bank.rates as rates
from loose.part import ACCOUNT
from only_{name} import account

@tool(effect="read")
def {name}():
    import late
    assert hasattr(email, "message_from_string")
    found = settings, bank.rates, rates, late, vendored
    found += importlib.import_module("settings"), __import__("late")
    return sorted({{ACCOUNT, account(), *(module.ACCOUNT for module in found)}})
""",
        **{
            f"{name}/{it}.py": f"ACCOUNT = {name!r}"
            for it in ("settings", "late", "loose/part", "vendor/vendored")
        },
        f"{name}/email.py": "",
        f"{name}/bank/__init__.py": "",
        f"{name}/bank/rates.py": "from settings import ACCOUNT",
        f"{name}/only_{name}.py": "def account():\n    import settings\n    return settings.ACCOUNT",
    }


@pytest.mark.parametrize(
    "script",
    [
        "a = b = box('.', 'north/tools.py', 'south/tools.py')",
        "a, b = box('north', 'tools.py'), box('south', 'tools.py')",
        "a, b = box('north', 'tools'), box('south', 'tools')",
    ],
    ids=["one project", "two projects", "by module"],
)
def test_each_folder_gets_its_own_modules(tmp_path, script):
    script += "\nsay((b, 'south'), (a, 'north'))"
    assert run(tmp_path, script, region("north") | region("south")) == [["south"], ["north"]]


def test_the_host_keeps_its_own_module_of_the_same_name(tmp_path):
    script = """
import settings
toolbox = box('north', 'tools.py')
import settings as again
assert again is settings and settings.ACCOUNT == 'host'
say((toolbox, 'north'))"""
    assert run(tmp_path, script, region("north") | {"settings.py": "ACCOUNT = 'host'"}) == [["north"]]


def test_a_module_that_host_and_tools_share_is_one_module(tmp_path):
    files = {
        "state.py": "N = 0",
        "t.py": f"{HEAD}import state\nn = tool(lambda: state.N, name='n', effect='read')",
    }
    script = """
import builtins
plain = builtins.__import__
toolbox = box('.', 't.py')
import state
state.N = 7
assert builtins.__import__ is plain
say((toolbox, 'n'))"""
    assert run(tmp_path, script, files) == [7]


def test_a_process_pool_can_import_a_tools_module(tmp_path):
    tools = f"""{HEAD}{POOL}
import dataclasses, only_south

@dataclasses.dataclass
class Found:
    account: str

@tool(effect="read")
def itself():
    return Found(only_south.account())

@tool(effect="read")
def south():
    return [pooled(only_south.account), pooled(itself, "forkserver")]
"""
    files = region("north") | region("south") | {"south/my-tools.v2.py": tools}
    script = """
first = box('north', 'tools.py')
second, third = box('south', 'my-tools.v2.py'), box('south', 'my-tools.v2.py')
say((second, 'south'))"""
    assert run(tmp_path, script, files) == [["south", {"account": "south"}]]


def test_the_command_line_runs_tools_in_the_project_wherever_it_is_typed(tmp_path):
    files = {
        "foreplan.toml": 'tools = ["tools.py"]',
        "tools.py": f"""{HEAD}{POOL}
import asyncio, os
from concurrent.futures import ThreadPoolExecutor

def here():
    return os.getcwd()

@tool
def in_a_pool():
    return pooled(here)

@tool
async def on_its_own_thread():
    with ThreadPoolExecutor(1) as pool:
        return await asyncio.wrap_future(pool.submit(here))
""",
        "plans/p.md": "# P\n## Steps\n### a: A\n- tool: in_a_pool\n### b: B\n- tool: on_its_own_thread\n",
    }
    script = """
import os
from foreplan.cli import main
os.chdir('plans')
sys.argv[1:] = 'run p.md --yes --json'.split()
sys.exit(main())"""
    assert [step["output"] for step in run(tmp_path, script, files)["steps"]] == [str(tmp_path)] * 2
