"""The `irradia` command."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import json
import os
import re
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import __version__, cache
from .blender import BACKEND, run_script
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


def _samples(text: str) -> int:
    if not (text.isdecimal() and 8 <= int(text) <= 65536):
        raise argparse.ArgumentTypeError(f"'{text}' is not a count from 8 to 65536")
    return int(text)


def _add_reconstruct(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="photos, panoramas, videos, folders, a COLMAP model, transforms.json or a calibration in TOML",
    )
    add("-o", "--output", type=Path, required=True, metavar="OUT.ply", help="or another format; for a person, a folder")
    add(
        "--mode",
        choices=["auto", "photos", "panoramas", "person"],
        help="auto tells panoramas by their metadata or shape; person takes three or more videos of somebody moving",
    )
    add(
        "--offset",
        nargs=2,
        action="append",
        dest="offsets",
        metavar=("VIDEO", "SECONDS"),
        help="how much later than the first a person's video started; default: by sound, or else by motion",
    )
    add("--fps", type=float, help="of a person's folders of pictures; default: the first video's, or else 24")
    add("--format", choices=["ply", "spz"], help="of a person's frames; default: ply")
    add(
        "--camera-height", type=float, metavar="METRES", help="of panoramas over the floor, for the scale; default: 1.6"
    )
    add("--known-length", nargs=3, metavar=("PHOTO", "PHOTO", "METRES"), help="scale by the length between two cameras")
    add("--points", action="store_true", help="make a coloured point cloud, in place of splats")
    add("--geometry", choices=["auto", "builtin", "network"], help="auto uses a network if one is enabled")
    add(
        "--adjust",
        action=argparse.BooleanOptionalAction,
        help="bundle-adjust a network's cameras; default: if refining",
    )
    add("--head", choices=["irradia", "checkpoint"], help="whose Gaussian head makes the splats; default: irradia")
    add(
        "--quality",
        type=str.lower,
        choices=["draft", "standard", "high"],
        help="draft has no refinement; default: standard",
    )
    add("--budget", type=int, metavar="N", help="how many splats; by default it follows the photos' number and size")
    add(
        "--max-size",
        type=int,
        metavar="PX",
        help="the longer side at which photos are used; default: 1600, or 2072 of a person",
    )
    add("--frames", type=_frames, metavar="A..B", help="the part of each video to use, from frame 1")
    add("--steps", type=int, metavar="N", help="of refinement in all. It goes on from an earlier run with fewer")
    add("--holdout", type=int, metavar="K", help="leave every Kth photo out, and report PSNR and SSIM on those")
    add("--colmap", type=Path, metavar="DIR", help="also write the cameras and points")
    add("--report", type=Path, metavar="FILE", help="also write a JSON report")
    add("--work", type=Path, metavar="DIR", help="keep the stages here, in place of the cache")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="irradia", description="Neural global illumination for Blender.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    render = commands.add_parser("render", help="render a .blend file")
    compare = commands.add_parser("compare", help="render a .blend file with Irradia and Cycles, and report on both")
    convert = commands.add_parser("convert", help="convert a splat file")
    convert.add_argument(
        "input", type=Path, metavar="IN", help=".ply, .compressed.ply, .splat, .spz, .sog or meta.json"
    )
    convert.add_argument("output", type=Path, metavar="OUT", help="likewise")
    convert.add_argument("--spz-version", type=int, choices=[2, 3, 4], default=4)
    convert.add_argument("--ascii", action="store_true", help="write a .ply as text")
    _add_reconstruct(
        reconstruct := commands.add_parser("reconstruct", help="make splats from photos, panoramas or videos")
    )
    model = commands.add_parser("model", help="list, enable or disable published networks")
    model.add_argument("action", choices=["list", "enable", "disable"])
    model.add_argument("source", nargs="?", default="", metavar="NAME", help="on Hugging Face; or a folder or file")
    model.add_argument("--yes", action="store_true", help="accept the download and its licence without being asked")
    doctor = commands.add_parser("doctor", help="name the device and versions in use, and what to do about problems")
    for each, name, text in ((render, "OUT", "a .png or .exr file"), (compare, "DIR", "a folder for the report")):
        each.add_argument("scene", type=Path, metavar="SCENE.blend")
        each.add_argument("-o", "--output", type=Path, required=True, metavar=name, help=text)
        each.add_argument("--size", type=_size, metavar="WxH", help="default: the scene's")
        each.add_argument(
            "--quality", type=str.lower, choices=["draft", "standard", "high"], help="default: the scene's"
        )
        each.add_argument("--blender", metavar="EXE", help="a Blender to use in place of the bpy module")
    render.add_argument(
        "--frames", type=_frames, metavar="A..B", help="numbered in place of the #s in OUT, or at its end"
    )
    compare.add_argument("--samples", type=_samples, metavar="N", help="of the Cycles reference; default: the scene's")
    doctor.add_argument("--python", default=_worker_python(), metavar="EXE", help="the worker's Python to examine")
    for each in (render, reconstruct):
        each.add_argument(
            "--cluster", metavar="ADDRESS", help="HOST:PORT of a Ray cluster, to share the frames or a network's chunks"
        )
    for each in (render, compare, reconstruct, model, doctor):
        each.add_argument("--device", choices=["auto", "cuda", "cpu"], default="auto")
    return parser


def _worker_python() -> str:
    return os.getenv("IRRADIA_PYTHON") or sys.executable


def _show(kind: str, value: Any) -> None:
    if sys.stderr.isatty() and kind != "preview":
        print("\r\033[K" + (value[1] if kind == "progress" else ""), end="", file=sys.stderr, flush=True)
    if kind == "warning":
        print(f"warning: {value}", file=sys.stderr)
    elif kind == "note":
        print(value, file=sys.stderr)
    elif kind == "result":
        print(value, flush=True)


def _in_blender(options: argparse.Namespace) -> None:
    output = options.output
    if not options.scene.is_file():
        raise IrradiaError(f"{options.scene} is not a file.")
    if options.command == "render" and (output.suffix.lower() not in (".png", ".exr") or output.is_dir()):
        raise IrradiaError(f"{output} is not the name of a .png or .exr file.")
    addon = importlib.util.find_spec("irradia_addon")
    if not (addon and addon.origin and (options.blender or importlib.util.find_spec("bpy"))):
        raise IrradiaError(
            "Reading a .blend file needs Blender: pass --blender EXE, or install Irradia's blender extra."
        )
    job = vars(options) | {"scene": str(options.scene.absolute()), "output": str(output.absolute())}
    job["cache"] = str(cache.folder().absolute())
    with tempfile.TemporaryDirectory() as scratch:
        (job_file := Path(scratch, "job.json")).write_text(json.dumps(job), encoding="utf-8")
        run_script(
            Path(addon.origin).with_name("headless.py"),
            [str(BACKEND), str(job_file)],
            options.blender,
            cache.folder().absolute() / "blender",
            check_cancel=lambda: None,
            listen=_show,
            variables={"IRRADIA_PYTHON": _worker_python(), "IRRADIA_DEVICE": options.device},
        )


def _convert(options: argparse.Namespace) -> None:
    from . import formats

    formats.ending_of(options.output)
    splats, dropped = formats.read(options.input)
    if dropped:
        _show("warning", f"{dropped:,} of the splats had NaN or infinite values, and were dropped")
    formats.write(options.output, splats, options.spz_version, options.ascii)
    _show("result", f"{options.output}: {len(splats):,} {'points' if splats.is_points else 'splats'}")


def _reconstruct(options: argparse.Namespace) -> None:
    from .reconstruct import Job, reconstruct

    given = {field.name: getattr(options, field.name) for field in dataclasses.fields(Job)}
    job = Job(**{name: value for name, value in given.items() if value is not None})
    report = reconstruct(job, _show, device=options.device, online=not os.getenv("IRRADIA_OFFLINE")).report
    if report["blurred"]:
        _show("warning", f"these are blurred, and gave only their cameras: {', '.join(report['blurred'])}")
    text = f"{options.output}: {report['splats']:,} {'points' if job.points else 'splats'}"
    if job.is_sequence:
        text += f" in each of frames {report['frames'][0]} to {report['frames'][1]}, from {report['placed']} videos"
    else:
        text += f", with {report['placed']} of {report['images']} {report['mode']} placed"
    text += f" and geometry by {report.get('model', 'the built-in stereo')}"
    text += f"; scale from {report['scale']}" * (report["scale"] != "none")
    text += f"; held out: PSNR {report['psnr']:.2f} dB, SSIM {report['ssim']:.3f}" if "psnr" in report else ""
    _show("result", text)


def _model(options: argparse.Namespace) -> None:
    from .models import enabling, hub, registry

    is_online, enabled = not os.getenv("IRRADIA_OFFLINE"), list(filter(None, map(registry.enabled, registry.ROLES)))
    if options.action == "enable":
        print(offer := hub.look_up(options.source, is_online), flush=True)
        if offer.download_bytes and not (
            options.yes or (sys.stdin.isatty() and input("Download it? [y/N] ").lower() in ("y", "yes"))
        ):
            raise IrradiaError("Nothing was downloaded. Pass --yes to accept.")
        model = enabling.enable(offer, _show, device=options.device, online=is_online)
        _show("result", f"Enabled for {model.role}: {model.proof}")
    elif options.action == "disable":
        if not (chosen := [each for each in enabled if options.source in ("", each.name, each.role)]):
            raise IrradiaError(f"{options.source or 'A model'} is not enabled.")
        for model in chosen:
            registry.disable(model.role)
    else:
        lines = [f"Enabled for {each.role}: {each.name} ({each.proof}). Licence: {each.licence}" for each in enabled]
        print(*lines or ["None is enabled."], "", *(f"{name}: {each[1]}" for name, each in hub.KNOWN.items()), sep="\n")


def _doctor(options: argparse.Namespace) -> None:
    from .setup.doctor import diagnose

    diagnosis = diagnose(options.python, options.device, online=True)
    print("\n".join(diagnosis.lines()))
    if not diagnosis.works:
        raise IrradiaError("The worker cannot render.")


def main() -> None:
    options = _parser().parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a farm's stop, too, removes partial files
    try:
        {"doctor": _doctor, "convert": _convert, "reconstruct": _reconstruct, "model": _model}.get(
            options.command, _in_blender
        )(options)
    except (IrradiaError, OSError) as error:
        sys.exit(f"irradia: {error}")
    except MemoryError:
        sys.exit("irradia: There is not enough memory.")
    except KeyboardInterrupt:
        sys.exit(130)
