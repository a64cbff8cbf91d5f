"""Installs the package as a user would, and runs jobs with it from outside the checkout."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from jobs import Jobs

CHECKOUT = Path(__file__).parents[2]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--environment", type=Path, help="test the package that is installed there, and build none")
    parser.addoption("--faults", type=int, default=3, help="how many the chaos test makes")
    parser.addoption("--seed", type=int, default=1, help="decides the chaos test's layouts and faults")
    parser.addoption("--zoo", action="store_true", help="train every model of zoo.py through ONNX; it takes minutes")


@pytest.fixture(scope="session")
def environment(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A fresh environment, with this Python's PyTorch and a wheel of the checkout."""
    if given := request.config.getoption("--environment"):
        return given
    folder = tmp_path_factory.mktemp("environment")
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *offline, "-w", folder, CHECKOUT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder], check=True)
    install = [folder / "bin/python", "-m", "pip", "install", *offline, *folder.glob("*.whl")]
    subprocess.run(install, check=True, env={**os.environ, "PATH": os.defpath})  # with no Go
    return folder


@pytest.fixture
def jobs(environment: Path, tmp_path: Path) -> Iterator[Jobs]:
    jobs = Jobs(environment, tmp_path)
    yield jobs
    jobs.assert_nothing_left()
