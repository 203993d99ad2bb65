"""A real Blender window on a virtual screen, with a mouse and a keyboard. It needs Xvfb and xdotool."""

import json
import os
import select
import subprocess
import textwrap
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageGrab

TOOLS = Path(__file__).resolve().parent
WIDTH, HEIGHT = 1600, 900


class Window:
    """`program` is a Blender executable, or a Python that has the bpy wheel."""

    def __init__(self, program: str, folder: Path, variables: dict[str, str] | None = None) -> None:
        ours, theirs = os.pipe()
        options = ["-displayfd", str(theirs), "-nolisten", "tcp", "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
        self._screen = subprocess.Popen(["Xvfb", *options], pass_fds=[theirs], stderr=subprocess.DEVNULL)
        os.close(theirs)
        with os.fdopen(ours) as number:
            self.display = f":{number.readline().strip()}"
        (folder / "profile").mkdir(parents=True, exist_ok=True)
        self.log = folder / "blender.log"
        self._variables = os.environ | {"DISPLAY": self.display, "XDG_RUNTIME_DIR": str(folder)} | (variables or {})
        self._variables |= {"BLENDER_USER_RESOURCES": str(folder / "profile"), "PYTHONUNBUFFERED": "1"}
        self._variables.pop("WAYLAND_DISPLAY", None)
        (inbox, requests), (answers, outbox) = os.pipe(), os.pipe()
        launcher = [str(TOOLS / "blender_window.py")] if "python" in Path(program).name else ["--python"]
        command = [program, *launcher, str(TOOLS / "remote.py"), "--", str(inbox), str(outbox)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, pass_fds=[inbox, outbox], env=self._variables, stdout=log, stderr=log, cwd=folder
            )
        os.close(inbox)
        os.close(outbox)
        self._requests, self._answers = os.fdopen(requests, "w"), os.fdopen(answers)
        self("1")
        self.input("mousemove", WIDTH // 2, HEIGHT // 2, "sleep", 0.3, "key", "Escape")  # any start-up message

    def __call__(self, code: str) -> Any:
        """Runs code in Blender, and returns the value of its last line. See remote.py for the names that it has."""
        print(json.dumps(textwrap.dedent(code)), file=self._requests, flush=True)
        line = self._answers.readline() if select.select([self._answers], [], [], 120)[0] else ""
        assert line, f"Blender has gone, or hangs:\n{self.log.read_text()[-3000:]}"
        answer = json.loads(line)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def until(self, code: str, seconds: float = 90) -> Any:
        deadline = time.monotonic() + seconds
        while not (value := self(code)):
            assert time.monotonic() < deadline, f"never true: {code}\n{self.log.read_text()[-3000:]}"
            time.sleep(0.03)
        return value

    def input(self, *actions: object) -> None:
        subprocess.run(["xdotool", *map(str, actions)], env=self._variables, check=True)

    def drag(self, start: tuple[int, int], end: tuple[int, int], button: int = 1, steps: int = 10) -> None:
        moves = [("mousemove", *np.rint(at).astype(int), "sleep", 0.05) for at in np.linspace(start, end, steps)]
        self.input(
            *moves[0], *moves[0], "mousedown", button, *(part for move in moves for part in move), "mouseup", button
        )

    def screenshot(self) -> Image.Image:
        for _ in range(3):  # each answer takes a turn of the main loop, which ends by drawing
            self("1")
        return ImageGrab.grab(xdisplay=self.display)

    def view(self) -> np.ndarray:
        """[H, W, 3] from 0 to 1: the first 3D view as the screen shows it, top row first."""
        x, y, width, height = self("region.x, region.y, region.width, region.height")
        return np.asarray(self.screenshot())[HEIGHT - y - height : HEIGHT - y, x : x + width] / 255

    def close(self) -> None:
        for process in (self.process, self._screen):
            process.terminate()
            process.wait()
        self._requests.close()
        self._answers.close()
