"""One `Project` that serves request after request. Each approves a plan, and runs it under a policy."""

import gc
import time

import psutil

from foreplan import Plan, Project, tool

BLOCKS = 10


@tool
async def refund(order: str) -> str:
    return order


def serve(requests):
    step = {"id": "refund", "tool": "refund", "args": {"order": "{{ inputs.order }}"}}
    plan = Plan.from_dict({"title": "Refund", "inputs": [{"name": "order"}], "steps": [step]})
    policy, block = [{"tool": "refund", "max_calls": 1, "same": ["order"]}], requests // BLOCKS
    print("| Requests | Processor ms each | Memory, MiB | Python objects | Open files |\n" + "|--:" * 5 + "|")
    with Project(tools=[refund], policy=policy) as project:
        for first in range(0, block * BLOCKS, block):
            began = time.process_time()
            for order in range(first, first + block):
                project.approve(plan, by="service")
                assert project.run(plan, {"order": str(order)}).state == "done"
            each, process = (time.process_time() - began) / block, psutil.Process()
            gc.collect()
            held = (
                f"{process.memory_info().rss / 2**20:.1f} | {len(gc.get_objects()):,} | {process.num_fds()}"
            )
            print(f"| {first + block:,} | {each * 1000:.2f} | {held} |", flush=True)
