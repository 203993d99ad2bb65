"""A package index on loopback, whose downloads can be made to stall, and small wheels to fill it with."""

import hashlib
import sysconfig
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

VERSIONS = {"mitsuba": "3.9.1", "numpy": "2.0", "platformdirs": "4.0", "py_rattler": "0.30", "safetensors": "0.5"}
VERSIONS |= {"scipy": "1.15", "torch": "2.13.0+cpu", "pillow": "11.0", "zstandard": "0.23"}
VERSIONS |= {
    "av": "19.2",
    "opencv_python_headless": "4.10",
    "pillow_heif": "1.0",
    "pycolmap": "4.2",
    "pywavelets": "1.6",
}
VERSIONS |= {"psutil": "5.9", "pip": "23.0"}
PADDING = 3_000_000


def write_wheels(folder):
    """Each only points at the real package beside the tests, so the environment really renders."""
    folder.mkdir()
    for name, version in VERSIONS.items():
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.pth", sysconfig.get_path("purelib"))
            wheel.writestr(f"{name}.padding", np.random.default_rng(0).bytes(PADDING * (name == "torch")))
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    return folder


class Index(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.faults = []  # for the next downloads of torch: "stall", "drop" or "damage"
        self.starts = []  # the byte at which each of them began
        self.requests = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def variables(self):
        return {"PIP_INDEX_URL": f"{self.url}/simple", "IRRADIA_TORCH_INDEX": f"{self.url}/whl"}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, length, kind="application/octet-stream"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def do_GET(self):
        self.server.requests += 1
        name = self.path.strip("/").rpartition("/")[2].replace("%2B", "+")
        if not name.endswith(".whl"):
            is_listed = self.path.startswith("/whl/cpu/") if name == "torch" else self.path.startswith("/simple/")
            files = self.server.folder.glob(f"{name.replace('-', '_')}-*") if is_listed else ()
            link = '<a href="/files/{0}#sha256={1}">{0}</a>'
            page = "".join(link.format(f.name, hashlib.sha256(f.read_bytes()).hexdigest()) for f in files).encode()
            self.answer(200 if page else 404, len(page), "text/html")
            self.wfile.write(page)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        data, fault = (self.server.folder / name).read_bytes()[start:], None
        self.answer(206 if start else 200, len(data))
        if self.command == "HEAD":
            return
        if name.startswith("torch") and self.headers["User-Agent"] == "irradia":
            self.server.starts.append(start)
            fault = self.server.faults.pop(0) if self.server.faults else None
        if fault in ("stall", "drop"):
            for offset in range(0, PADDING // 3, PADDING // 30):
                self.wfile.write(data[offset : offset + PADDING // 30])
                time.sleep(0.02)
            if fault == "stall":
                self.rfile.read(1)  # until the other end hangs up
        else:
            self.wfile.write(data[::-1] if fault == "damage" else data)
