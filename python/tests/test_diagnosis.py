import re
import signal

import pytest

from jobs import PRELOAD, TWO_HOSTS, Jobs


@pytest.mark.parametrize("hang", ["late", "late_with_the_gil", "--no-group late_to_join"])
def test_a_timeout_shows_the_line_of_the_late_rank(jobs: Jobs, hang: str) -> None:
    # The late rank is silent for longer than the hang timeout, and yet is not taken for frozen.
    flags = f"{TWO_HOSTS} {PRELOAD} --collective-timeout 3s --hang-timeout 3s --grace 1s"
    last = jobs.run(f"polaunch -n 2 {flags} @endings.py {hang}", 1).rpartition("polaunch: ")[2]
    assert "instance 1 on 127.0.0.3 has not arrived" in last, last
    assert re.search(rf"it is at .*endings\.py:\d+, in {hang.split()[-1]}: .*the line to be found", last), last


def test_stacks_and_ctrl_c(jobs: Jobs) -> None:
    job = jobs.start(f"polaunch -n 4 {PRELOAD} @endings.py late")
    job.await_output("late")
    for _ in range(100):  # until the others are in their barrier
        if (stacks := jobs.run(f"polaunch stacks {jobs.instances()[0]['job']}")).count("Main thread") == 2:
            break
    assert re.fullmatch(r"(?s)instances 0,2-3 on .*dist\.barrier.*\ninstance 1 on .*the line to be found\n", stacks)
    job.process.send_signal(signal.SIGINT)
    assert "Fatal" not in job.end(130)
