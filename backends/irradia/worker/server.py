"""The worker's main loop. It ends when its input closes, so it cannot outlive Blender."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from ..errors import explain
from ..files import WEIGHTS
from ..tasks import Progress
from . import llvm
from .launch import for_good
from .protocol import Failed, Ready, Receiver, Sender


def _listen(inbox: SimpleQueue[Any], receiver: Receiver, listeners: list[Callable[[], None]]) -> None:
    try:
        while True:
            inbox.put(receiver.receive())
            for listener in listeners:
                listener()
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main() -> None:
    # The protocol takes both pipes for itself. Whatever libraries print goes to the error stream.
    sender, receiver = Sender(os.fdopen(os.dup(1), "wb")), Receiver(os.fdopen(os.dup(0), "rb"))
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in a terminal is Blender's to handle
    inbox: SimpleQueue[Any] = SimpleQueue()
    listeners: list[Callable[[], None]] = []
    threading.Thread(target=_listen, args=(inbox, receiver, listeners), daemon=True).start()
    try:
        llvm.ensure("--offline" not in sys.argv, lambda text: sender.send(Progress(0.0, text)))
        with for_good():
            from ..gi import interrupt
            from ..gi.arrays import DEVICE_NAME, VERSIONS
            from ..gi.channels import Channels
            from ..gi.model import Model

        channels = Channels(Model.load(WEIGHTS))
        listeners.append(interrupt.request)
        sender.send(Ready(DEVICE_NAME, VERSIONS))
        while True:
            interrupt.clear()
            if not (inbox.empty() and channels.has_work):
                channels.apply(inbox.get())
            elif reply := channels.work():
                sender.send(reply)
    except Exception as error:
        # A failed kernel can leave the device in any state, so the next render gets a new worker.
        sender.send(Failed(explain(error)))
        os._exit(1)
