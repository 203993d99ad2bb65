"""Finding and downloading models, against a stand-in for the hub on this machine; and the real DINOv2."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import photo_samples as samples
import pytest

from irradia.errors import Cancelled, IrradiaError
from irradia.models import enabling, hub, registry
from irradia.reconstruct import Job, geometry, video
from irradia.reconstruct.pipeline import Pipeline

CONTENT = np.random.default_rng(0).bytes(3_000_000)
FILES = [{"rfilename": "model.pt", "size": 9}, {"rfilename": "model.safetensors", "size": len(CONTENT)}]
FILES[1]["lfs"] = {"sha256": hashlib.sha256(CONTENT).hexdigest()}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        is_listing = self.path.startswith("/api/")
        body = (
            json.dumps({"siblings": FILES, "cardData": {"license": "cc-by-nc-4.0"}}).encode() if is_listing else CONTENT
        )
        is_refused = "Commercial" in self.path and not is_listing and self.headers.get("Authorization") != "Bearer key"
        self.send_response(401 if is_refused else 206 if start else 200)
        self.send_header("Content-Length", len(body) - start)
        self.end_headers()
        if self.command == "GET" and not is_refused:
            self.server.starts += [start] * (not is_listing)
            with suppress(ConnectionError):
                self.wfile.write(body[start:])

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IRRADIA_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.delenv("HF_TOKEN", raising=False)


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as running:
        running.starts = []
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running
        running.shutdown()


def test_size_and_licence_come_before_a_download_that_resumes(server):
    offer = hub.look_up("facebook/VGGT-1B")
    assert str(offer) == "facebook/VGGT-1B. 3 MB to download. Licence: cc-by-nc-4.0 (no commercial use)."
    assert not server.starts

    def stop(share, text):
        raise Cancelled

    with pytest.raises(Cancelled):
        hub.fetch(offer, stop)
    hub.fetch(offer, lambda share, text: None)
    assert server.starts[0] == 0 < server.starts[1]
    assert Path(offer.files[0]["path"]).read_bytes() == CONTENT
    assert not hub.look_up("facebook/VGGT-1B").download_bytes
    assert len(hub.look_up("srihar2k3/adaptive-splat").files) == 2


def test_a_gated_model_says_what_to_do_and_takes_a_token(server, tmp_path):
    with pytest.raises(IrradiaError, match=r"gated.*Accept its terms at http.*HF_TOKEN"):
        hub.look_up("facebook/VGGT-1B-Commercial")
    (tmp_path / "token").write_text("key\n")
    hub.fetch(offer := hub.look_up("facebook/VGGT-1B-Commercial"), lambda share, text: None)
    assert not offer.download_bytes


def test_an_unreachable_hub_and_other_sources_are_explained(server, tmp_path):
    server.shutdown()
    server.server_close()
    for source, is_online, message in [
        ("facebook/VGGT-1B", True, "cannot be reached.*choose its folder"),
        ("facebook/VGGT-1B", False, "Allow Online Access"),
        ("../no/such", True, "neither a folder nor a name"),
        (str(tmp_path), True, r"holds no \.safetensors"),
    ]:
        with pytest.raises(IrradiaError, match=message):
            hub.look_up(source, is_online)


def test_a_cloned_repository_gives_its_safe_file_and_licence(tmp_path):
    for name in ("model.pt", "model.safetensors", "._model.safetensors"):
        (tmp_path / name).touch()
    (tmp_path / "README.md").write_text("---\r\nlicense: cc-by-nc-4.0\r\n---")
    offer = hub.look_up(str(tmp_path))
    assert (offer.licence, offer.files) == ("cc-by-nc-4.0", [{"path": str(tmp_path / "model.safetensors")}])


def test_a_model_that_changed_since_its_trial_is_not_used(tmp_path):
    (file := tmp_path / "a.safetensors").write_bytes(b"tried")
    registry.Model("a", "", [str(file)], registry.stamps([str(file)]), "geometry", "").enable()
    file.write_bytes(b"something else")
    with pytest.raises(IrradiaError, match="Enable it again"):
        Pipeline(
            Job([samples.write(tmp_path / "photos", samples.arc(2, (40, 40)))], tmp_path / "a.ply", work=tmp_path)
        ).run()


@pytest.mark.slow
def test_dinov2_picks_a_long_videos_frames_and_pairs(tmp_path, monkeypatch):
    from test_capture import film

    try:
        offer = hub.look_up("facebook/dinov2-small")
    except IrradiaError as error:
        pytest.skip(str(error))
    assert enabling.serve(vars(offer), lambda kind, value: None)["role"] == "descriptors"
    for module, name, value in ((video, "MOST", 8), (geometry, "LONG", 8)):
        monkeypatch.setattr(module, name, value)
    clip = film(tmp_path / "a.mp4", [samples.photo(each) for each in samples.arc(48, (192, 144))])
    report = Pipeline(Job([clip], tmp_path / "a.ply", "draft", max_size=96, work=tmp_path / "work")).run().report
    assert (report["images"], report["placed"], report["geometry"]) == (8, 8, "builtin")
