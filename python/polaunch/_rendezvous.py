"""Makes a group of ranks that have nothing in common but PyTorch's store.

They exchange what the library gives them; bridge/rendezvous.go decides how they connect.
"""

from __future__ import annotations

import json
import os
import time
from typing import Any

import torch.distributed as dist

from . import _native, _place


def connect(group: int, store: dist.Store, rank: int, size: int, seconds: float) -> bool:
    """Make the library's group, and report whether its ranks share memory."""
    # A store can outlive a group, and torchrun's outlives a restart. Its nodes count restarts apart.
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT") if os.environ.get("GROUP_WORLD_SIZE") == "1" else ""
    prefix = f"polaunch{restart}/"
    prefix += str(store.add(f"{prefix}joins/{rank}", 1))

    def exchange(topic: str, own: Any) -> list[Any]:
        keys = [f"{prefix}/{topic}/{peer}" for peer in range(size)]
        store.set(keys[rank], json.dumps(own))
        _await_keys(store, keys, seconds)
        return [json.loads(value) for value in store.multi_get(keys)]

    member: dict[str, Any] = {"rank": rank, "node": os.environ.get("GROUP_RANK", "")}
    if _native.launched():
        job = os.environ["TORCHELASTIC_RUN_ID"]
        member.update(job=job, instance=_place.instance_index(), instances=_place.instance_count())
    members = exchange("member", _native.control("introduce", group=group, member=member))
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")[0]
    master = os.environ.get("MASTER_ADDR", "")
    address = _native.control("listen", group=group, members=members, interface=interface, text=master)
    addresses = exchange("address", address) if address else None
    return _native.control("connect", group=group, addresses=addresses, seconds=seconds)


def _await_keys(store: dist.Store, keys: list[str], seconds: float) -> None:
    """Poll, since the store's own wait neither returns for Ctrl-C nor says who is missing."""
    start, seconds = time.monotonic(), min(seconds, float(os.environ.get("POLAUNCH_COLLECTIVE_TIMEOUT", "inf")))
    while not store.check(keys):
        waited = time.monotonic() - start
        if waited > seconds and (missing := [rank for rank, key in enumerate(keys) if not store.check([key])]):
            why = f"making a process group timed out after {seconds:g}s: ranks {missing} did not arrive"
            raise dist.DistStoreError(_native.failure(why, _native.PEER))
        time.sleep(min(0.001 + waited / 50, 0.1))
