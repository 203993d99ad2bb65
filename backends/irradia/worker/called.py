"""The main function of the process that `calls` starts."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from functools import partial
from importlib import import_module
from pathlib import Path

from ..errors import explain
from ..messages import say
from . import llvm
from .launch import for_good


def is_online() -> bool:
    return "--offline" not in sys.argv


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def main() -> None:
    file = Path(sys.argv[sys.argv.index("--call") + 1])
    # Messages take the pipes for themselves. Whatever libraries print goes to a log.
    tell = partial(say, stream=os.fdopen(os.dup(1), "w"))
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(file.with_name("log"), os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(1, 2)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        llvm.ensure(is_online(), lambda text: tell("progress", (0.0, text)))
        module, request = json.loads(file.read_bytes())
        with for_good():
            serve = import_module(f"irradia.{module}").serve
        tell("result", serve(request, tell))
    except Exception as error:
        tell("error", explain(error))
    os._exit(0)
