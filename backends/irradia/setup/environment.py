"""The worker's own Python environment: a venv of this Python, filled from wheels alone.

It holds the dependencies and no copy of Irradia. The worker loads the backend from the add-on, so an
upgraded zip needs nothing here unless its requirements differ.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from .. import processes
from ..errors import IrradiaError
from ..files import InUseError, locked, write_atomically
from ..tasks import Task
from ..worker.launch import worker_command
from .builds import Build

LONGEST_FILE = len("/Lib/site-packages/") + 171  # a licence in torch's wheel
WINDOWS_PATH_LIMIT = 259
State = Literal["missing", "unfinished", "outdated", "ready"]


class TorchUnreachableError(IrradiaError):
    """PyPI answers, but the site with this build of torch does not."""


def requirements() -> list[str]:
    """All of the backend's but torch."""
    return [line for line in metadata.requires("irradia") or () if "extra ==" not in line and line[:5] != "torch"]


def default_folder(home: Path | None = None) -> Path:
    """Blender's own folders lie too deep for Windows. Blenders with the same Python version share this one."""
    root = os.getenv("IRRADIA_HOME") or (home or Path.home()) / ".irradia"
    return Path(root, "{}{}".format(*sys.version_info)).absolute()


class Environment:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or default_folder()
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._stamp, self._downloads = self.folder / "irradia.json", self.folder.with_suffix(".downloads")
        self._requirements = requirements()

    def _stamped(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._stamp.read_bytes()))
        except (OSError, ValueError):
            return {}

    @property
    def state(self) -> State:
        if stamp := self._stamped():
            # The environment borrows the Python of the Blender that made it, which may since have moved.
            is_fit = stamp.get("requirements") == self._requirements and Path(stamp.get("base", "")).is_file()
            return "ready" if is_fit and self.python.exists() else "outdated"
        return "unfinished" if self.folder.exists() or self._downloads.exists() else "missing"

    def set_up(
        self, task: Task, build: Build, pip: Path, wheels: Path | None, extras: list[str], afresh: bool = False
    ) -> None:
        """From the index, or else offline from the folder `wheels`. `pip` is pip's own wheel.

        An environment that works is left alone until all that replaces it is on disk.
        """
        if os.name == "nt" and len(str(self.folder)) + LONGEST_FILE > WINDOWS_PATH_LIMIT:
            raise IrradiaError(f"{self.folder} is too long a path for Windows. Set IRRADIA_HOME to a shorter one.")
        if wheels and not any(wheels.glob("*.whl")):
            raise IrradiaError(f"{wheels} holds no wheels.")
        with self._locked():
            afresh = afresh or not self._stamped()
            install = [self.python, "-I", "-X", "utf8", pip / "pip", "--no-input", "--disable-pip-version-check"]
            install += ["install", "--no-user", "--only-binary=:all:"]
            task.report(0.0, "Finding the packages")
            self._link(task)
            rows = self._resolve(task, install, build, wheels, extras, afresh)
            files = self._download(task, rows)

            task.report(0.7, "Installing the packages")
            self._stamp.unlink(missing_ok=True)
            if afresh:
                shutil.rmtree(self.folder)
                self._link(task)
            if files:
                _run(task, [*install, "--no-index", "--no-deps", "--no-compile", *files])
            task.report(0.85, "Fetching LLVM")
            _run(task, [*worker_command(self.python), "--llvm", *([wheels] if wheels else [])])
            stamp = {"requirements": self._requirements, "base": sys.executable}
            write_atomically(self._stamp, json.dumps(stamp).encode())
            shutil.rmtree(self._downloads)

    def remove(self) -> None:
        with self._locked():
            self._stamp.unlink(missing_ok=True)
            for folder in (self.folder, self._downloads):
                if folder.exists():
                    shutil.rmtree(folder)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with locked(self.folder.with_suffix(".lock")):
                yield
        except InUseError:
            raise IrradiaError("Another Blender is setting Irradia up. Wait for it to finish.") from None

    def _link(self, task: Task) -> None:
        """Makes the venv, or points it at this Python."""
        for link in self.python.parent.glob("python*"):
            if link.is_symlink():
                link.unlink()
        _run(task, [sys.executable, "-I", "-m", "venv", "--without-pip", self.folder])
        self._downloads.mkdir(exist_ok=True)

    def _resolve(
        self, task: Task, install: list[Any], build: Build, wheels: Path | None, extras: list[str], afresh: bool
    ) -> list[dict[str, Any]]:
        """Pip's account of each wheel that is needed."""
        report = self._downloads / "report.json"
        command = [*install, "--dry-run", "--retries=1", "--timeout=20", "--report", report, *self._requirements]
        command += ["--ignore-installed"] if afresh else []
        if wheels:
            command += [
                "--no-index",
                "--find-links",
                wheels,
                "torch",
                *(e for e in extras if any(wheels.glob(f"{e}-*"))),
            ]
        elif afresh:
            command += [build.requirement, *extras, *(["--find-links", build.page] if build.page else [])]
        lines: list[str] = []
        try:
            _run(task, command, lines.append)
        except IrradiaError as error:
            if build.page and not wheels and any(line[:5] == "ERROR" and build.requirement in line for line in lines):
                raise TorchUnreachableError(f"Torch for {build.label} is out of reach at {build.page}.") from error
            if any("connection broken" in line for line in lines):
                raise IrradiaError("The package index cannot be reached. Check the connection or proxy.") from error
            raise
        return [row["download_info"] for row in json.loads(report.read_bytes())["install"]]

    def _download(self, task: Task, rows: list[dict[str, Any]]) -> list[Path]:
        files, wanted = [], []
        for row in rows:
            url = urlsplit(row["url"])
            if url.scheme == "file":
                files.append(Path(url2pathname(f"//{url.netloc}{url.path}" if url.netloc else url.path)))
            else:
                files.append(self._downloads / Path(unquote(url.path)).name)
                wanted.append([row["url"], str(files[-1]), row["archive_info"].get("hashes", {}).get("sha256", "")])

        def listen(line: str) -> None:
            if line.startswith("bytes "):
                done, total = map(int, line.split()[1:])
                task.report(0.05 + 0.65 * done / total, f"Downloading: {done / 1e6:,.1f} of {total / 1e6:,.0f} MB")

        task.report(0.05, "Downloading")
        (listing := self._downloads / "wanted.json").write_text(json.dumps(wanted), encoding="utf-8")
        _run(task, [self.python, "-I", Path(__file__).with_name("download.py"), listing], listen)
        return files


def _run(task: Task, command: list[Any], listen: Callable[[str], None] = lambda line: None) -> None:
    errors, last = [], ""

    def read(line: str) -> None:
        nonlocal last
        last = line
        if line.startswith("ERROR: "):
            errors.append(line.removeprefix("ERROR: "))
        listen(line)

    # These would send pip's work to some other environment.
    variables = {k: v for k, v in os.environ.items() if k not in ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")}
    if processes.run(command, read, task.check_cancel, variables):
        raise IrradiaError(f"Set-up stopped: {errors[-1] if errors else last}")
