"""PopDist's functions. Their answers are in the environment, so they need no process group.

Under torchrun each rank is an instance with one replica. With no launcher there is one of each.
"""

import os


def _number(*names: str, default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def instance_index() -> int:
    """Return this process's index in the job, which is its rank."""
    return _number("RANK", default=0)


def instance_count() -> int:
    """Return the number of processes in the job."""
    return _number("WORLD_SIZE", default=1)


def local_instance_index() -> int:
    """Return this process's index among those of its host."""
    return _number("LOCAL_RANK", default=0)


def local_replicas() -> int:
    """Return the number of replicas that this process owns."""
    return _number("POPDIST_NUM_LOCAL_REPLICAS", default=1)


def total_replicas() -> int:
    """Return the number of replicas in the job."""
    return _number("POPDIST_NUM_TOTAL_REPLICAS", "WORLD_SIZE", default=1)


def replica_offset() -> int:
    """Return the index in the job of this process's first replica."""
    return _number("POPDIST_REPLICA_INDEX_OFFSET", "RANK", default=0)


def ipus_per_replica() -> int:
    """Return the number of IPUs that one replica spans."""
    return _number("POPDIST_NUM_IPUS_PER_REPLICA", default=1)
