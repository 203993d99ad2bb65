"""Downloads files, and takes up each where an earlier run left it.

As a script, its argument is a JSON file of [url, path, sha256] rows. It prints "bytes DONE TOTAL" as it goes. It is
a process of its own so that Cancel ends it at once, also on a connection that has stalled.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

_TIMEOUT_S, _ATTEMPTS = 30, 5


class DownloadError(OSError):
    pass


def opened(url: str, method: str = "GET", token: str = "", start: int = 0) -> HTTPResponse:
    request = Request(
        url, headers={"User-Agent": "irradia"} | ({"Range": f"bytes={start}-"} if start else {}), method=method
    )
    if token:  # it must not follow a redirect to another host
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    return urlopen(request, timeout=_TIMEOUT_S)


def size(url: str, token: str = "") -> int:
    try:
        with opened(url, "HEAD", token) as response:
            return int(response.headers.get("Content-Length", 0))
    except (OSError, HTTPException):
        return 0


def _append(url: str, partial: Path, token: str) -> Iterator[int]:
    """Yields the file's length as it grows."""
    start = partial.stat().st_size if partial.exists() else 0
    try:
        response = opened(url, token=token, start=start)
    except HTTPError as error:
        if error.code == 416:  # nothing is left
            return
        raise
    with response, partial.open("ab" if response.status == 206 else "wb", buffering=0) as file:
        while chunk := response.read1(2**20):
            file.write(chunk)
            yield file.tell()
        if response.length:
            raise ConnectionError("the connection closed early")


def fetch(url: str, path: Path, sha256: str, token: str = "") -> Iterator[int]:
    partial, cause = path.with_name(f"{path.name}.part"), ""
    for _ in range(_ATTEMPTS):
        try:
            yield from _append(url, partial, token)
        except (OSError, HTTPException) as error:
            cause = str(error)
            continue
        with partial.open("rb") as file:
            is_intact = sha256 in ("", hashlib.file_digest(file, "sha256").hexdigest())
        if is_intact:
            partial.replace(path)
            return
        partial.unlink()
        cause = "it arrived damaged"
    raise DownloadError(f"{path.name} could not be downloaded: {cause}")


def main(rows: list[list[str]]) -> None:
    with ThreadPoolExecutor(8) as pool:
        total, done = sum(pool.map(size, [url for url, _, _ in rows])), 0
    for url, name, sha256 in rows:
        path = Path(name)
        if not path.exists():
            for length in fetch(url, path, sha256):
                print("bytes", done + length, max(total, done + length), flush=True)
        done += path.stat().st_size


if __name__ == "__main__":
    try:
        main(json.loads(Path(sys.argv[1]).read_bytes()))
    except DownloadError as error:
        sys.exit(f"ERROR: {error}")
