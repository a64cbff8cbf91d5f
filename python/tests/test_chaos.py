"""Torments the example. scripts/chaos --pytorch runs a long series."""

from __future__ import annotations

import random
import re
import signal
import time
from pathlib import Path

import pytest

from jobs import DEADLINE, EXAMPLE, PRELOAD, TWO_HOSTS, Job, Jobs

STEPS, FAULTS_PER_RUN = 600, 5
TRAIN = f"-n 4 {PRELOAD} --max-restarts 10 --hang-timeout 3s --grace 1s {EXAMPLE} --steps {STEPS}"


def weights(job: Job) -> str:
    return re.findall(r"weights \w+", job.end())[-1]


def children(pid: int) -> list[int]:
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


def strike(jobs: Jobs, job: Job, dice: random.Random) -> bool:
    """Make one fault and wait for the restart. Report False if the job was too near its end."""
    restarts, deadline = job.output.count("restarting"), time.monotonic() + DEADLINE
    steps, rank, first = dice.choice([0, 3, 20, 60]), dice.randrange(4), None
    while True:
        assert time.monotonic() < deadline, job.output
        instances = [found for found in jobs.instances() if found["state"] not in ("stopping", "exited")]
        step = max((found["step"] for found in instances), default=0)
        if job.process.poll() is not None or step > STEPS / 2:
            return False
        if len(instances) == 4 and all(jobs.owns(found["pid"]) for found in instances):
            first = first or step
            if not steps or first and step >= first + steps:
                break
    pids = [found["pid"] for found in instances]
    agent = int(Path(f"/proc/{pids[rank]}/stat").read_text().rpartition(")")[2].split()[1])
    what, number, victims = dice.choice(
        [
            ("SIGKILL of a rank", signal.SIGKILL, [pids[rank]]),
            ("SIGKILL of two ranks", signal.SIGKILL, [pids[rank], pids[rank - 1]]),
            ("SIGSTOP of a rank", signal.SIGSTOP, [pids[rank]]),
            ("SIGKILL of an agent", signal.SIGKILL, [agent]),
            ("SIGKILL of all that an agent has started", signal.SIGKILL, children(agent)),
        ]
    )
    for pid in victims:
        jobs.send_signal(pid, number)
    print(f"fault: {what}, after step {step}")
    job.await_output("restarting", restarts + 1)
    return True


def test_faults_leave_the_weights_the_same(jobs: Jobs, request: pytest.FixtureRequest) -> None:
    faults, dice = request.config.getoption("--faults"), random.Random(request.config.getoption("--seed"))
    unbroken, made = weights(jobs.start(f"polaunch {TRAIN}")), 0
    for _ in range(2 * faults):
        layout = dice.choice(["", TWO_HOSTS, f"{TWO_HOSTS} --transport tcp", f"{TWO_HOSTS} --transport nats"])
        print("polaunch", layout, TRAIN)
        job, goal = jobs.start(f"polaunch {layout} {TRAIN}"), min(made + FAULTS_PER_RUN, faults)
        while made < goal and strike(jobs, job, dice):
            made += 1
        assert weights(job) == unbroken, job.output
        if made == faults:
            return
    pytest.fail(f"only {made} faults fitted into the runs")
