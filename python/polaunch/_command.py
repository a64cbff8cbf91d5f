"""The polaunch command of an installed package."""

import os
import signal
import sys


def main() -> None:
    """Become the binary, which runs .py programs with the interpreter that polaunch was installed into."""
    os.environ.setdefault("PYTHON_EXEC", sys.executable)
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    binary = os.path.join(os.path.dirname(__file__), "bin", "polaunch")
    os.execv(binary, [binary, *sys.argv[1:]])
