import shlex

import pytest
from support.forked import Forked

TOOLS = """
import os, subprocess, time
from pathlib import Path
from foreplan import tool

def record(line):
    with open("effects.txt", "a") as file:
        print(line, file=file)

@tool(effect="read")
def echo(value: str) -> str:
    return value

@tool(effect="read")
def noisy() -> int:
    print("from Python")
    os.write(1, b"from the descriptor\\n")
    subprocess.run(["echo", "from a child"])
    return 1

def withdraw(output, who):
    record(f"withdrew {who}")

@tool(undo=withdraw)
def offer(who: str) -> dict:
    record(f"offered {who}")
    return {"to": who}

@tool
def slow() -> str:
    Path("began").touch()
    while not Path("release").exists():
        time.sleep(0.02)
    record("slow")
    return "finished"

@tool
def lost() -> dict:
    record("lost")
    raise ConnectionError("the line dropped")
"""

# A scripted planner: each call prints the next of reply-1.md, reply-2.md, ..., and keeps its brief.
PLANNER = """
import sys
from pathlib import Path

here = Path(__file__).parent
number = len(list(here.glob("brief-*"))) + 1
(here / f"brief-{number}").write_text(sys.stdin.read())
print((here / f"reply-{number}.md").read_text())
"""


class Folder(Forked):
    def plan(self, steps, name="p.md", head=""):
        return self.write(name, f"# The plan\n\n{head}\n\n## Steps\n\n{steps}\n")

    def effects(self):
        file = self.folder / "effects.txt"
        return file.read_text().splitlines() if file.exists() else []

    def script_planner(self, *replies):
        """Each reply is a plan's steps, or a whole plan."""
        self.write("../planner/planner.py", PLANNER)
        for number, reply in enumerate(replies, 1):
            whole = reply if reply.startswith("# ") else f"# The plan\n\n## Steps\n\n{reply}\n"
            self.write(f"../planner/reply-{number}.md", whole)
        with open(self.folder / "foreplan.toml", "a") as file:
            file.write('[roles]\nplanner = "scripted"\n[agents.scripted]\n')
            file.write(f'command = ["python", "{self.folder.parent}/planner/planner.py"]\n')

    def brief(self, number):
        return (self.folder.parent / f"planner/brief-{number}").read_text()

    def follow(self, text, starting, code=0):
        """Run the first printed command that starts so, as a user would paste it."""
        line = next(line for line in text.splitlines() if f"foreplan {starting}" in line)
        return self(*shlex.split(line[line.index("foreplan ") :], comments=True)[1:], code=code)


@pytest.fixture
def cli(tmp_path):
    folder = Folder(tmp_path / "project")
    folder.write("tools.py", TOOLS)
    folder.write("foreplan.toml", 'tools = ["tools.py"]\n')
    return folder
