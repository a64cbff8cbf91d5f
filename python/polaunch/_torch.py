"""All that the package knows of PyTorch's private names, and of how its releases differ."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from typing import Any, Callable, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import distributed_c10d as c10d

NAME = "polaunch"
# Set by --torch-backend.
_VARIABLE = "POLAUNCH_TORCH_BACKEND"
_OLDEST = (2, 7)

# The names that a group's methods had before PyTorch 2.14.
_OLDER_NAMES = {
    "all_gather_single": "_allgather_base",
    "all_gather_single_coalesced": "allgather_into_tensor_coalesced",
    "reduce_scatter_single": "_reduce_scatter_base",
    "reduce_scatter_single_coalesced": "reduce_scatter_tensor_coalesced",
    "all_to_all_single": "alltoall_base",
    "gather_single": "gather_into_tensor",
    "set_timeout": "_set_default_timeout",
}


Class = TypeVar("Class", bound=type)


def uncompiled(cls: Class) -> Class:
    """Keep torch.compile out of a class's methods, which C++ calls from inside compiled functions.

    torch.compiler.disable would do, but importing the compiler takes a second.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for function in filter(inspect.isfunction, vars(cls).values()):
        frames.set_code_exec_strategy(function.__code__, skip)
        vars(function)["_torchdynamo_disable"] = True
    return cls


def add_older_names(group: type) -> None:
    for name, older in _OLDER_NAMES.items():
        setattr(group, older, getattr(group, name))


def method(group: dist.ProcessGroup, name: str) -> Callable[..., Any]:
    return getattr(group, name, None) or getattr(group, _OLDER_NAMES[name])


class ProcessGroup(dist.ProcessGroup):
    """Supplies what PyTorch's own groups get from their C++ backends."""

    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        super().__init__(rank, size)
        self._store, self._name, self._description = store, "", ""
        # PyTorch's own group of the same ranks, for tensors that are not on the CPU.
        self.other_devices: dist.ProcessGroup | None = None

    def getBackendName(self) -> str:
        return NAME

    def _get_backend_name(self) -> str:
        return "gloo"  # which is how ShardedTensor learns that shards belong on the CPU

    def get_group_store(self) -> dist.Store:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), *(self.other_devices._device_types if self.other_devices else [])]

    # For the CPU, the group is its own backend.
    supports_coalescing = supports_splitting = False

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    def _start_coalescing(self, device: torch.device) -> None:
        if device.type != "cpu":
            super()._start_coalescing(device)

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        return self.barrier() if device.type == "cpu" else super()._end_coalescing(device)


def register() -> None:
    if hasattr(dist.Backend, NAME.upper()):
        return
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])
    c10d._new_process_group_helper = _choosing_backend(c10d._new_process_group_helper)
    _extend("monitored_barrier", _monitored_barrier)
    _extend("_set_pg_timeout", _set_timeout)


def _create(options: Any, backend_options: Any) -> ProcessGroup:
    if torch.__version__ < _OLDEST:
        raise RuntimeError(f"the polaunch backend needs PyTorch 2.7 or later, and this is {torch.__version__}")
    from . import _group

    _route_gather_out()
    return _group.create(options, backend_options)


@functools.cache
def _route_gather_out() -> Any:
    """Before PyTorch 2.14, this operator of compiled graphs passes a Python group by. The cache keeps the library."""
    if hasattr(dist.ProcessGroup, "all_gather_single"):
        return None

    def gather(own: Tensor, size: int, name: str, *, out: Tensor) -> Tensor:
        work = c10d._resolve_process_group(name)._allgather_base(out, own)
        torch._C._distributed_c10d._register_work(out, work)
        return out

    library = torch.library.Library("_c10d_functional", "IMPL")
    library.impl("all_gather_into_tensor_out", gather, "CPU")
    return library


def _extend(name: str, ours: Callable[..., None]) -> None:
    """Give our groups a function that PyTorch keeps for the backends that it knows by name."""
    original = getattr(c10d, name)

    @functools.wraps(original)
    def extended(*args: Any, **named: Any) -> Any:
        arguments = inspect.signature(original).bind(*args, **named).arguments
        group = arguments.pop("group", None) or dist.group.WORLD
        return ours(group, **arguments) if isinstance(group, ProcessGroup) else original(*args, **named)

    for module in c10d, dist:
        if hasattr(module, name):
            setattr(module, name, extended)


def _monitored_barrier(group: Any, timeout: Any = None, wait_all_ranks: bool = False) -> None:
    group.monitored_barrier(c10d.timedelta(seconds=timeout) if isinstance(timeout, float) else timeout, wait_all_ranks)


def _set_timeout(group: Any, timeout: Any) -> None:
    group.set_timeout(timeout)
    if group.other_devices is not None:
        group.other_devices.set_timeout(timeout)


def _choosing_backend(make: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the function that makes every group. Left to itself, it would give ours all devices or none."""

    @functools.wraps(make)
    def choose(*args: Any, **named: Any) -> Any:
        call = inspect.signature(make).bind(*args, **named)
        asked, replacing = call.arguments["backend"], os.environ.get(_VARIABLE) == NAME
        if not replacing and NAME not in asked:
            return make(*args, **named)
        backends = dict(c10d.BackendConfig(asked).get_device_backend_map())
        if backends.pop("cpu", None) not in (NAME, "gloo" if replacing else NAME):
            return make(*args, **named)
        if ":" not in asked and not torch.cuda.is_available():
            backends.clear()  # Gloo claims CUDA even where there is none
        others = None
        if backends:
            call.arguments["backend"] = ",".join(f"{device}:{backend}" for device, backend in backends.items())
            others, store = make(*call.args, **call.kwargs)
            if isinstance(others, ProcessGroup) or not isinstance(others, dist.ProcessGroup):
                return others, store  # the group exists already, or this rank is not in it
            _forget(others)
        call.arguments.update(backend=NAME, device_id=None)
        group, store = make(*call.args, **call.kwargs)
        if isinstance(group, ProcessGroup):
            c10d._world.pg_map[group] = asked, store  # scripts, and PyTorch, test get_backend() == "gloo"
            if others is not None:
                _adopt(group, others, backends)
        return group, store

    return choose


def _forget(group: dist.ProcessGroup) -> None:
    world = c10d._world
    c10d._unregister_process_group(group.group_name)
    for table in world.pg_map, world.pg_names, world.pg_backend_config, world.pg_to_tag:
        del table[group]
    for tagged in world.tags_to_pg.values():
        tagged[:] = [other for other in tagged if other is not group]


def _adopt(group: ProcessGroup, others: dist.ProcessGroup, backends: dict[str, str]) -> None:
    group.other_devices, group.bound_device_id = others, others.bound_device_id
    for name, backend in backends.items():
        device = torch.device(name)
        group._register_backend(device, dist.Backend.backend_type_map[backend], others._get_backend(device))
        c10d._world.pg_backend_config[group] += f",{name}:{backend}"


profiling = torch._C._autograd._profiler_enabled


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def before_reducer_waits(wait: Callable[[], Any]) -> None:
    """If DDP's reducer has made the running call, wait first: its own wait does not return for Ctrl-C."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame and frame.f_code.co_name == "_engine_run_backward":
        torch.autograd.Variable._execution_engine.queue_callback(wait)


def unwrapped(tensor: Tensor) -> Tensor:
    """Return the tensor that holds the values of a subclass."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"the polaunch backend takes tensors, not {type(tensor).__name__}")
    functional = sys.modules.get("torch.distributed._functional_collectives")
    if functional and isinstance(tensor, functional.AsyncCollectiveTensor):
        return unwrapped(tensor.wait())
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        raise TypeError(f"a {type(tensor).__name__} has no memory of its own; give the polaunch backend a plain tensor")
    return tensor
