"""The `irradia` command."""

from __future__ import annotations

import argparse
import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from . import __version__
from .blender import MESSAGE_PREFIX, script_command, with_own_profile
from .errors import IrradiaError


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)[x×](\d+)", text.lower())  # noqa: RUF001
    if not match or not all(4 <= int(side) <= 65536 for side in match.groups()):
        raise argparse.ArgumentTypeError(f"'{text}' is not WIDTHxHEIGHT, with each from 4 to 65536")
    return int(match[1]), int(match[2])


def _frames(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(-?\d{1,7})(?:\.\.(-?\d{1,7}))?", text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise argparse.ArgumentTypeError(f"'{text}' is not a frame, or FIRST..LAST")
    return int(match[1]), int(match[2] or match[1])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="irradia", description="Neural global illumination for Blender.")
    parser.add_argument("--version", action="version", version=__version__)
    render = parser.add_subparsers(dest="command", required=True).add_parser("render", help="render a .blend file")
    render.add_argument("scene", type=Path, metavar="SCENE.blend")
    render.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .png or .exr file")
    render.add_argument("--size", type=_size, metavar="WxH", help="default: the scene's")
    render.add_argument(
        "--frames", type=_frames, metavar="A..B", help="numbered in place of the #s in OUT, or at its end"
    )
    render.add_argument("--quality", type=str.lower, choices=["draft", "standard", "high"], help="default: the scene's")
    render.add_argument("--device", choices=["auto", "cuda", "cpu"], default="auto")
    render.add_argument("--blender", metavar="EXE", help="a Blender to use in place of the bpy module")
    return parser


def _render(options: argparse.Namespace) -> None:
    if not options.scene.is_file():
        raise IrradiaError(f"{options.scene} is not a file.")
    if options.output.suffix.lower() not in (".png", ".exr") or options.output.is_dir():
        raise IrradiaError(f"{options.output} is not the name of a .png or .exr file.")
    addon = importlib.util.find_spec("irradia_addon")
    if not (addon and addon.origin and (options.blender or importlib.util.find_spec("bpy"))):
        raise IrradiaError(
            "Reading a .blend file needs Blender: pass --blender EXE, or install Irradia's blender extra."
        )
    job = {name: getattr(options, name) for name in ("size", "frames", "quality")}
    job |= {"scene": str(options.scene.absolute()), "output": str(options.output.absolute())}
    script = Path(addon.origin).with_name("headless.py")
    command = script_command(script, [str(Path(__file__).parent), json.dumps(job)], options.blender)
    profile = with_own_profile(user_cache_path("irradia") / "blender")
    environment = {"IRRADIA_PYTHON": sys.executable} | profile | {"IRRADIA_DEVICE": options.device}
    failure = last_line = ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, encoding="utf-8", errors="replace"
    ) as process:
        try:
            for line in process.stdout or ():
                _, prefix, message = line.partition(MESSAGE_PREFIX)
                if not prefix:
                    last_line = line.strip() or last_line
                    continue
                kind, text = json.loads(message)
                if sys.stderr.isatty():
                    print("\r\033[K" + (text if kind == "progress" else ""), end="", file=sys.stderr, flush=True)
                if kind == "error":
                    failure = text
                elif kind == "warning":
                    print(f"warning: {text}", file=sys.stderr)
                elif kind == "saved":
                    print(text, flush=True)
        except BaseException:
            process.terminate()
            raise
    if failure or process.returncode:
        raise IrradiaError(failure or f"Blender stopped with status {process.returncode}: {last_line}")


def main() -> None:
    options = _parser().parse_args()
    try:
        _render(options)
    except (IrradiaError, OSError) as error:
        sys.exit(f"irradia: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
