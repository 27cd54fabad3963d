"""Drives the real scheduler one decision at a time, with no engine, journal, clock or git."""

from foreplan.core import events as ev
from foreplan.core import fold, prompts, steering, views
from foreplan.core.conclusion import conclusion
from foreplan.core.config import Config
from foreplan.core.dispatcher import Dispatcher
from foreplan.core.facts import Facts
from foreplan.core.pool import Pool
from foreplan.core.protocols import Outcome
from foreplan.core.scheduler import Scheduler
from foreplan.core.state import Run
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.plan import Plan

TOOLS = {
    "look": ToolSpec(name="look", effect="read"),
    "pay": ToolSpec(name="pay", undo=True, probe=True),
    "mail": ToolSpec(name="mail"),
}


class ByHand:
    def __init__(self, *steps, lanes=4, **fields):
        self.plan = Plan.from_dict({"title": "t", "steps": list(steps), "on_failure": "stop", **fields})
        self.facts = Facts(config=Config(lanes=lanes), catalogue=Catalogue(tools=TOOLS))
        self.run, self.now, self.events = Run("r", {"v1": self.plan}), 1.0, []
        self.emit(ev.RunStarted(digest="v1", nonce="n"))
        if self.run.writers:
            self.emit(ev.BranchOpened(branch="work", base="base"))
        self.resume()

    def emit(self, event):
        event.at = self.now
        self.events.append(event)
        fold.apply(self.run, event)

    def resume(self):
        """Take the run up as a new process would: from its events alone."""
        self.run = Run("r", self.run.plans)
        for event in self.events:
            fold.apply(self.run, event)
        self.jobs, self.dispatcher = {}, Dispatcher(Pool(self.facts.config.lanes, {}))
        self.emit(ev.EngineStarted(lanes=self.facts.config.lanes))
        self.scheduler = Scheduler(self.run, self.facts, self.dispatcher.pool, self.emit)
        self.dispatcher.schedulers["r"] = self.scheduler
        self.decide()

    def decide(self):
        self.dispatcher.decide_alone(self.now)
        while self.scheduler.launch:
            job = self.scheduler.launch.pop(0)
            self.jobs[job.node.id] = job
            if job.intent.staged and not job.recover:
                self.emit(ev.AttemptBegan(step=job.node.id))

    def finish(self, id, *outcome, **fields):
        """End the attempt that the step is making."""
        self.scheduler.finish(self.jobs.pop(id), Outcome(*outcome, **fields), self.now)
        self.decide()

    def wait(self, seconds):
        self.now += seconds
        self.decide()

    def answer(self, id, value):
        steering.answer(self.run, self.emit, id, value, "me", self.now)
        self.decide()

    @property
    def running(self):
        """The phase of each attempt that is under way."""
        return {id: job.intent.phase for id, job in self.jobs.items()}

    @property
    def prompts(self):
        return [(prompt.kind, prompt.id) for prompt in prompts.open(self.run)]

    @property
    def ending(self):
        assert self.scheduler.idle
        return conclusion(self.run, interrupted=False).state

    def step(self, id):
        return views.step_result(self.run.nodes[id], live=True)
