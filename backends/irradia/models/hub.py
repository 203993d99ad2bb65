"""Finds a model's files, on Hugging Face or in a folder, with their size and licence."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote

from ..errors import IrradiaError
from ..files import locked
from ..setup import download
from . import registry

_DERIVED = "not stated; derived from VGGT-1B, so no commercial use"
# By name: a label, the licence in plain words, and the model that it is laid over.
KNOWN = {
    "facebook/VGGT-1B": ("VGGT", "no commercial use", ""),
    "facebook/VGGT-1B-Commercial": ("VGGT, commercial", "allows commercial use, on its own terms", ""),
    "lhjiang/anysplat": ("AnySplat", _DERIVED, ""),
    "srihar2k3/adaptive-splat": ("AdaptiveSplat", _DERIVED, "lhjiang/anysplat"),
    "RealseeTechnology/argus-realsee3d": ("Argus, for panoramas", "no commercial use", ""),
    "facebook/dinov2-small": ("DINOv2 small", "allows commercial use", ""),
}
_ENDINGS = (".safetensors", ".ckpt", ".pt", ".pth")


@dataclass
class Offer:
    name: str
    licence: str
    files: list[dict[str, Any]]  # each with its "path"; on the hub also its "url", "bytes" and "sha256"

    @property
    def download_bytes(self) -> int:
        return sum(file.get("bytes", 0) for file in self.files if not Path(file["path"]).exists())

    def __str__(self) -> str:
        size = f"{self.download_bytes / 1e6:,.0f} MB to download" if self.download_bytes else "Nothing to download"
        return f"{self.name}. {size}. Licence: {self.licence}."


def _address() -> str:
    return os.getenv("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def file_url(name: str, file: str) -> str:
    return f"{_address()}/{name}/resolve/main/{quote(file)}"


def _token() -> str:
    """Where Hugging Face's own tools keep it."""
    file = Path(os.getenv("HF_HOME") or Path.home() / ".cache/huggingface", "token")
    return (os.getenv("HF_TOKEN") or (file.read_text("utf-8") if file.is_file() else "")).strip()


def _ask(name: str, url: str, method: str = "GET") -> bytes:
    try:
        with download.opened(url, method, _token()) as response:
            return bytes(response.read())
    except HTTPError as error:
        if error.code not in (401, 403, 404):
            raise IrradiaError(f"Hugging Face answers {error.code} for {name}. Try again later.") from error
        raise IrradiaError(
            f"Hugging Face does not give out {name} ({error.code}): it is gated, or has another name. "
            f"Accept its terms at {_address()}/{name} and set HF_TOKEN to an access token, "
            "or download it yourself and choose its folder."
        ) from error
    except (OSError, HTTPException) as error:
        raise IrradiaError(
            "Hugging Face cannot be reached. Check the connection, or download it elsewhere and choose its folder."
        ) from error


def _on_hub(name: str) -> Offer:
    try:
        listing = json.loads(_ask(name, f"{_address()}/api/models/{name}?blobs=true"))
        choices = [each for each in listing["siblings"] if Path(each["rfilename"]).suffix in _ENDINGS]
    except (ValueError, KeyError, TypeError) as error:
        raise IrradiaError(f"{_address()} does not answer as Hugging Face does. Check the connection.") from error
    if not choices:
        raise IrradiaError(f"{name} holds no checkpoint that Irradia reads.")
    file = min(choices, key=lambda each: (_ENDINGS.index(Path(each["rfilename"]).suffix), -each.get("size", 0)))
    url, sha256 = file_url(name, file["rfilename"]), (file.get("lfs") or {}).get("sha256", "")
    path = (
        registry.folder() / name / f"{re.sub('[^0-9a-f]', '', sha256)[:12] or 'model'}{Path(file['rfilename']).suffix}"
    )
    size = file.get("size", 0)
    if not path.exists():
        _ask(name, url, "HEAD")  # a gated model lists its files to anyone
        size = size or download.size(url, _token())
    card, (_, plain, base) = listing.get("cardData") or {}, KNOWN.get(name, ("", "", ""))
    stated = card.get("license_name") or card.get("license")
    licence = f"{stated} ({plain})" if stated and plain else str(stated or plain or "not stated")
    return Offer(
        name,
        licence,
        [*(_on_hub(base).files if base else []), {"path": str(path), "url": url, "bytes": size, "sha256": sha256}],
    )


def _on_disk(path: Path) -> Offer:
    files = [path] if path.is_file() else sorted(each for each in path.iterdir() if each.name[0] != ".")
    safe, trained, *others = ([each for each in files if each.suffix.lower() == ending] for ending in _ENDINGS)
    files = safe + trained or [each for kind in others for each in kind]  # a .pt beside those is the same again
    if not files or max(len(safe), len(trained), len(files) - 1) > 1 or (len(files) > 1 and not safe):
        raise IrradiaError(
            f"{path} holds {'several checkpoints. Choose one' if files else 'no .safetensors, .ckpt or .pt file'}."
        )
    card = (path if path.is_dir() else path.parent) / "README.md"
    stated = (
        re.search(r"^license: *(\S+)", card.read_text("utf-8", "replace"), re.MULTILINE) if card.is_file() else None
    )
    licence = stated[1] if stated else "not stated; most of this family forbid commercial use"
    return Offer(path.name, licence, [{"path": str(each.absolute())} for each in files])


def look_up(source: str, is_online: bool = True) -> Offer:
    """`source` is a file, a folder, or a name on Hugging Face."""
    if source and (path := Path(source).expanduser()).exists():
        return _on_disk(path)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source, re.ASCII):
        raise IrradiaError(f"'{source}' is neither a folder nor a name on Hugging Face, such as facebook/VGGT-1B.")
    if not is_online:
        raise IrradiaError("Turn on Allow Online Access under Preferences > System, or choose a folder.")
    return _on_hub(source)


def fetch(offer: Offer, report: Callable[[float, str], None]) -> None:
    """Goes on where an earlier call stopped."""
    total, done = max(offer.download_bytes, 1), 0
    for file in (each for each in offer.files if not Path(each["path"]).exists()):
        path = Path(file["path"])
        with locked(path.parent / "lock", lambda: report(0, "Waiting for another download")):
            held = sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*"))
            if shutil.disk_usage(path.parent).free < file["bytes"] - held:
                raise IrradiaError(
                    f"{path.parent} has no room for {file['bytes'] / 1e6:,.0f} MB. Set IRRADIA_MODELS elsewhere."
                )
            for length in () if path.exists() else download.fetch(file["url"], path, file["sha256"], _token()):
                report(
                    min((done + length) / total, 1),
                    f"Downloading: {(done + length) / 1e6:,.0f} of {total / 1e6:,.0f} MB",
                )
        done += file["bytes"]
