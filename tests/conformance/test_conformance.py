"""Holds every SDK's runner to scenarios.toml."""

import subprocess

import pytest
from harness import TIMEOUT
from runners import RUNNERS
from stage import LIST, Stage

SCENARIOS = LIST["scenarios"]


@pytest.fixture(scope="module", params=list(RUNNERS))
def runner(request):
    return RUNNERS[request.param]()


def test_the_runner_has_exactly_the_listed_scenarios(runner):
    listed = subprocess.check_output([*runner, "--list"], text=True, timeout=TIMEOUT)
    assert sorted(listed.split()) == sorted(SCENARIOS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(runner, name):
    scenario = SCENARIOS[name]
    with Stage() as stage:
        stage.prepare(LIST["rules"], scenario.get("socket", "plain"), scenario.get("embedder"))
        assert stage.observe([*runner, name]) == scenario["expect"], scenario["steps"]
