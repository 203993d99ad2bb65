"""Spreads independent pieces of a job over an existing Ray cluster. Its machines share no files with this one."""

from __future__ import annotations

import os
import socket
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np

from . import __version__, cache
from .errors import IrradiaError, explain
from .files import replacing
from .scene.data import Array, digest
from .worker.launch import TUNING

Item = TypeVar("Item")
Result = TypeVar("Result")

_RETRIES = 5  # of a piece whose machine or process died; one that kills them all must not go round for ever
_prepared: dict[str, Callable[[Any], Any]] = {}  # on a node, for the latest job


def _unpacked(key: str, name: str, data: Array) -> Path:
    if not (path := cache.folder() / "cluster" / key / name).exists():
        with replacing(path) as partial:
            data.tofile(partial)
    return path


class _Carried:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __reduce__(self) -> tuple[Any, ...]:
        data = np.asarray(np.memmap(self._path, np.uint8, "r"))
        return _unpacked, (digest([data]), self._path.name, data)


def carried(files: Iterable[Path | str]) -> list[Any]:
    """On a node, each becomes the path of a copy in its cache."""
    return [_Carried(Path(file)) for file in files]


def _work(version: str, job: str, prepare: list[Any], item: Any) -> tuple[Any, str]:
    """Runs on a node. Returns a result, or a message."""
    import ray

    from .worker import llvm

    try:
        if version != __version__:
            raise IrradiaError(f"It has Irradia {__version__}, and the job needs {version}.")
        if job not in _prepared:
            _prepared.clear()
            llvm.ensure(not os.getenv("IRRADIA_OFFLINE"), lambda text: None)
            _prepared[job] = ray.get(prepare[0])()
        return _prepared[job](item), ""
    except Exception as error:
        return None, f"On {socket.gethostname()}: {explain(error)}"


def connect(address: str) -> Any:
    """Returns the `ray` module. Ray itself would retry a wrong address for minutes."""
    try:
        import ray
    except ImportError as error:
        raise IrradiaError("A cluster needs Ray. Install Irradia's cluster extra.") from error
    if not ray.is_initialized():
        try:
            if not ((parts := urlsplit(f"//{address}")).hostname and parts.port):
                raise ValueError("it is not HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), 5).close()
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (OSError, ValueError, RuntimeError) as error:
            raise IrradiaError(
                f"The cluster at {address} cannot be used ({str(error).partition(chr(10))[0]}). "
                "This machine must have joined it, with `ray start`."
            ) from error
    return ray


def spread(address: str, prepare: Callable[[], Callable[[Item], Result]], items: Iterable[Item]) -> Iterator[Result]:
    """As `map(prepare(), items)`. Each of the nodes' processes prepares once, and few items are under way at a time.

    A piece takes one GPU if the cluster has any, and otherwise as many cores as its smallest machine has.
    """
    ray, device = connect(address), os.getenv("IRRADIA_DEVICE", "auto")
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    kind = "GPU" if device == "cuda" or (device == "auto" and any("GPU" in each for each in machines)) else "CPU"
    if not (sizes := [int(each[kind]) for each in machines if each.get(kind, 0) >= 1]):
        raise IrradiaError(f"No machine of the cluster offers a {kind}.")
    share = 1 if kind == "GPU" else min(sizes)
    variables = TUNING | {"IRRADIA_DEVICE": "cuda" if kind == "GPU" else "cpu"}
    needs = {f"num_{kind.lower()}s": share, "max_calls": 0, "runtime_env": {"env_vars": variables}}
    task, shared = ray.remote(max_retries=_RETRIES, **needs)(_work), (__version__, uuid.uuid4().hex, [ray.put(prepare)])
    pending: deque[Any] = deque()

    def next_result() -> Any:
        try:
            result, failure = ray.get(pending.popleft())
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise IrradiaError(
                f"The cluster failed: {cause}. Each of its machines needs Irradia {__version__}."
            ) from error
        if failure:
            raise IrradiaError(failure)
        return result

    for item in items:
        pending.append(task.remote(*shared, item))
        if len(pending) > 2 * sum(size // share for size in sizes):
            yield next_result()
    while pending:
        yield next_result()
