"""Tried checks test the target that a run would."""

import asyncio

import pytest
from support.repos import Bench

from foreplan.errors import ForeplanError
from foreplan.executors.trial import try_checks
from foreplan.plan.plan import Plan

CHECK = {"check": ['echo "on $ENV"'], "args": {"ENV": "{{ inputs.env }}"}}


def tried(repo, default=None, **inputs):
    plan = Plan(
        title="Try",
        inputs=[{"name": "env", "default": default}, {"name": "unused"}],
        assumptions=[{"text": "It is idle.", **CHECK}],
        steps=[
            {"id": "drop", "run": "true", **CHECK},
            {"id": "fixed", "run": "true", **CHECK, "args": {"ENV": "test"}},
            {"id": "later", "run": "true", **CHECK, "args": {"ENV": "{{ steps.drop }}"}},
        ],
        acceptance=CHECK,
    )
    bench = Bench(repo, branch=False)
    trials = asyncio.run(try_checks(plan, bench.workspace, bench.config, inputs))
    return [(trial.verdict, trial.evidence) for trial in trials]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"default": "staging"}, ("green", "on staging")),
        ({"default": "staging", "env": "prod"}, ("green", "on prod")),
        ({}, ("untried", "its args need inputs.env. Give --input env=VALUE.")),
    ],
)
def test_each_check_gets_its_own_arguments_or_is_not_tried(repo, given, expected):
    later = ("untried", "its args need steps.drop. Only a run can give it.")
    assert tried(repo, **given) == [expected, expected, ("green", "on test"), later, expected]


def test_a_misspelt_input_is_refused(repo):
    with pytest.raises(ForeplanError, match='no input "evn"'):
        tried(repo, default="staging", evn="prod")


def test_an_item_is_not_known_before_a_run_and_is_text_where_nothing_repeats(repo):
    step = {"run": "true", **CHECK, "args": {"ENV": "{{ item }}"}}
    plan = Plan(title="Try", steps=[{"id": "each", "for_each": "[1, 2]", **step}, {"id": "plain", **step}])
    bench = Bench(repo, branch=False)
    trials = asyncio.run(try_checks(plan, bench.workspace, bench.config))
    assert [(trial.verdict, trial.evidence) for trial in trials] == [
        ("untried", "its args need an item. Only a run can give it."),
        ("green", "on {{ item }}"),
    ]
