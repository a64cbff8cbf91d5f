"""Prints what a process can see of how it was started."""

import json
import os
import random
import signal
import sys

import numpy
import torch

own = ("POLAUNCH_", "TORCHELASTIC_", "MASTER_PORT", "PMIX_NAMESPACE", "PMIX_SERVER_", "OMPI_MCA_btl_", "OMPI_MCA_osc_")
same = {
    "argv": sys.argv,
    "main": [__name__, __file__, __spec__, sys.modules["__main__"].__file__, sys.path],
    "directory": os.getcwd(),
    "environment": {name: name.startswith(own) or value for name, value in sorted(os.environ.items())},
    "input": sys.stdin.read(),
    "group": os.getpgid(0) == os.getpid(),
    "parent": os.path.basename(os.readlink(f"/proc/{os.getppid()}/exe")),
    "descriptors": sorted(os.listdir("/proc/self/fd")),
    "signals": [str(signal.getsignal(s)) for s in signal.valid_signals()] + list(signal.pthread_sigmask(0, [])),
    "threads": torch.get_num_threads(),
    "cpus": sorted(os.sched_getaffinity(0)),
}
with open(f"{os.environ['RANK']}.json", "w") as file:
    json.dump({"same": same, "random": [random.random(), numpy.random.random(), torch.rand(2).tolist()]}, file)
