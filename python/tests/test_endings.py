import re
import signal
import time

import pytest

from jobs import PRELOAD, TORCHRUN, Jobs


def test_a_fork_signals_and_an_exit_with_no_destroy(jobs: Jobs) -> None:
    output = jobs.run(f"polaunch -n 2 {PRELOAD} @endings.py fork signals no_destroy", PYTHONWARNINGS="ignore")
    assert len(output.splitlines()) == output.count("forked from one that uses it") == 2, output


def test_spawn(jobs: Jobs) -> None:
    assert jobs.run("python @endings.py no_destroy").count("is done") == 2


def test_an_exception_in_one_rank_is_the_cause(jobs: Jobs) -> None:
    output = jobs.run(f"polaunch -n 2 {PRELOAD} @endings.py exception", 1)
    assert re.search(r"(?s)polaunch: instance 1 .*KeyError: 'a bad batch'", output), output


def test_a_waiting_collective_returns_for_ctrl_c(jobs: Jobs) -> None:
    job = jobs.start(f"{TORCHRUN} --nproc-per-node 2 @endings.py interrupted")
    job.await_output("waiting", 2)
    time.sleep(1.5)  # beyond the time for which a backward pass waits in the backend
    for pid in re.findall(r"waiting (\d+)", job.output):
        jobs.send_signal(int(pid), signal.SIGINT)
    assert job.end().count("interrupted") == 2


def test_a_disagreement_is_not_retried(jobs: Jobs) -> None:
    output = jobs.run(f"polaunch -n 2 {PRELOAD} --max-restarts 3 @endings.py disagreement", 1)
    assert re.search(r"polaunch: .*rank 0 .*called broadcast .*rank 1 .*called allreduce", output), output
    assert "restart" not in output.replace("not restarting", "")


@pytest.mark.parametrize("group", ["", "--gloo", "--no-group"])
def test_require_same_names_the_difference_and_is_not_retried(jobs: Jobs, group: str) -> None:
    output = jobs.run(f"polaunch -n 2 {PRELOAD} --max-restarts 2 @endings.py {group} difference", 1)
    cause = "the ranks differ: config.lr is 0.1 on rank 0, but 1.1 on rank 1; words is"
    assert output.count(f"ValueError: {cause}") == 2, output
    assert re.search(rf"polaunch: instance \d on \S+ failed: {cause}", output), output
    assert "DistBackendError" not in output and "restart" not in output.replace("not restarting", ""), output
