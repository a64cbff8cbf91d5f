import json
import sys
from typing import Any

import pytest

from jobs import Jobs


def test_a_fork_is_as_a_new_process(jobs: Jobs) -> None:
    def identities(flags: str) -> list[dict[str, Any]]:
        threads = "--instance-mpi-local-args '1:-x OMP_NUM_THREADS=2'"
        jobs.run(f"sh -c 'echo typed | \"$0\" \"$@\"' polaunch -n 2 {threads} {flags} @identity.py 'a b' --lr")
        return [json.loads((jobs.folder / f"{rank}.json").read_text()) for rank in range(2)]

    fresh, forked = identities("--numa-aware 1"), identities("--numa-aware 1 --preload torch,numpy.random")
    assert [found["same"] for found in forked] == [found["same"] for found in fresh]
    assert forked[0]["same"]["input"] == "typed\n"
    assert all(a != b for a, b in zip(forked[0]["random"], forked[1]["random"]))


def test_one_import_serves_every_attempt(jobs: Jobs) -> None:
    (jobs.folder / "heavy.py").write_text("print('imported')\n")
    (jobs.folder / "fail.py").write_text("import heavy\nraise SystemExit(7)\n")
    output = jobs.run("polaunch -n 3 --max-restarts 2 --preload heavy -m fail", 7)
    assert output.splitlines().count("imported") == 1 and "restart 2" in output, output


def test_a_traceback_is_the_scripts_own(jobs: Jobs) -> None:
    (jobs.folder / "fail.py").write_text("1 / 0\n")
    assert jobs.run("polaunch --preload json fail.py", 1) == jobs.run("polaunch fail.py", 1)


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("import os; os.getenv('RANK')", "bad reads RANK on import"),
        ("import threading, time; threading.Thread(target=time.sleep, args=[99]).start()", "bad leaves threads"),
        ("import missing", "bad: ModuleNotFoundError: No module named 'missing'"),
        (
            "import sys, unittest.mock; sys.modules['torch'] = unittest.mock.Mock()  # whose CUDA is initialised",
            "bad initialises CUDA",
        ),
    ],
)
def test_a_module_that_cannot_be_forked_is_refused_by_name(jobs: Jobs, source: str, why: str) -> None:
    (jobs.folder / "bad.py").write_text(source)
    (jobs.folder / "main.py").write_text("print('ran')")
    output = jobs.run("polaunch -n 2 --max-restarts 1 --preload json,bad main.py", 2)
    assert output.startswith(f"polaunch: --preload: {why}") and len(output.splitlines()) == 1, output


@pytest.mark.parametrize("flag", ["--preload json", "--torch-backend polaunch"])
def test_a_python_without_the_package_is_refused(jobs: Jobs, flag: str) -> None:
    assert "lacks the polaunch package" in jobs.run(f"polaunch {flag} {sys.executable} -S @identity.py", 2)
