"""Messages from a helper process to whoever started it, as marked lines of its output."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any, TextIO

# Marks a line as a message, among all that Blender prints.
_PREFIX = "irradia-message "


def say(kind: str, value: Any, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    stream.write(f"{_PREFIX}{json.dumps([kind, value])}\n")
    stream.flush()


class Listener:
    """Hands each message on, and remembers what explains a failure."""

    def __init__(self, listen: Callable[[str, Any], None]) -> None:
        self._listen, self.failure, self.last_line = listen, "", ""

    def read(self, line: str) -> None:
        _, prefix, message = line.partition(_PREFIX)
        if not prefix:
            self.last_line = line if "Error" in line or "Error" not in self.last_line else self.last_line
            return
        kind, value = json.loads(message)
        self.failure = value if kind == "error" else self.failure
        self._listen(kind, value)
