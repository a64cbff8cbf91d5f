import re

import pytest

from jobs import PRELOAD, TORCHRUN, Jobs

PYTEST = "-m pytest -q -x -p no:cacheprovider -c /dev/null"


@pytest.mark.parametrize(
    "launcher",
    [f"polaunch -n 3 {PRELOAD}", f"polaunch -H 127.0.0.2:2,127.0.0.3:1 {PRELOAD}", f"{TORCHRUN} --nproc-per-node 3"],
)
def test_operations(jobs: Jobs, launcher: str) -> None:
    assert jobs.run(f"{launcher} {PYTEST} @operations.py").count(" passed") == 3


def test_parallelism_agrees_with_gloo(jobs: Jobs) -> None:
    assert (
        jobs.run(f"polaunch -n 4 {PRELOAD},torch._dynamo,torch.distributed.fsdp {PYTEST} @parallel.py").count(" passed")
        == 4
    )


def test_frameworks_agree_with_gloo(jobs: Jobs) -> None:
    pytest.importorskip("accelerate"), pytest.importorskip("lightning")
    gloo, ours = (
        re.findall(
            r"result (\w+) gloo (\w+) (.*)", jobs.run(f"polaunch -n 2 {PRELOAD},torch._dynamo {flags} @frameworks.py")
        )
        for flags in ("", "--torch-backend polaunch")
    )
    assert len(gloo) == 2 and ours == [(framework, "polaunch", weights) for framework, _, weights in gloo]
