import pytest

from jobs import TORCHRUN, Jobs

PYTEST = "-m pytest -q -x -p no:cacheprovider -c /dev/null"


@pytest.mark.parametrize(
    "launcher", ["polaunch -n 3", "polaunch -H 127.0.0.2:2,127.0.0.3:1", f"{TORCHRUN} --nproc-per-node 3"]
)
def test_operations(jobs: Jobs, launcher: str) -> None:
    assert jobs.run(f"{launcher} {PYTEST} @operations.py").count(" passed") == 3
