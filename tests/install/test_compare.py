"""`irradia compare`, and its page in a real browser."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from test_command import changed_demo, irradia

MATERIAL = '</td><script>document.title="x"</script> & $flip'
OBJECT = '<img src=x onerror="document.title=1">写真'
CHANGE = f"""
bpy.data.objects['Camera'].data.dof.use_dof = True
bpy.data.objects['Camera'].data.type = 'PANO'
bpy.data.objects['Camera'].name = {OBJECT!r}
bpy.data.materials['teal'].name = {MATERIAL!r}
pass"""


@pytest.fixture(scope="module")
def compared(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    scene = changed_demo(
        demo, folder / "<b>room&amp;.blend" if os.name != "nt" else folder / "room.blend", f"exec({CHANGE!r})"
    )
    before, output = scene.read_bytes(), folder / "Tür 写真"
    output.mkdir()
    (output / "notes.txt").write_text("mine")
    result = irradia("compare", scene, "-o", output, "--size", "128x72", "--samples", "32")
    assert result.returncode == 0, result.stderr
    assert scene.read_bytes() == before
    return scene, output, result.stdout


def test_files_and_figures(compared):
    evaluator, (_, output, printed) = pytest.importorskip("flip_evaluator"), compared
    pictures = [f"{name}.{kind}" for name in ("cycles", "irradia") for kind in ("exr", "png")]
    assert {path.name for path in output.iterdir()} == {
        *pictures,
        "flip.png",
        "report.json",
        "report.html",
        "notes.txt",
    }
    report = json.loads((output / "report.json").read_bytes())
    ours, theirs = (np.asarray(Image.open(output / f"{name}.png"))[..., :3] / 255 for name in ("irradia", "cycles"))
    flip = evaluator.evaluate(theirs.astype(np.float32), ours.astype(np.float32), "LDR")[1]
    assert report["flip"] == pytest.approx(flip, abs=1e-4)
    assert report["psnr"] == pytest.approx(-10 * np.log10(np.square(ours - theirs).mean()), abs=0.01)
    assert f"FLIP: {flip:.3f}" in printed


@pytest.mark.parametrize(("size", "cause"), [("16000x16000", "at most 32 megapixels"), ("32x18", "File exists")])
def test_a_refusal_is_one_line_and_keeps_the_last_report(compared, size, cause):
    scene, output, _ = compared
    before = {path: path.read_bytes() for path in output.iterdir()}
    result = irradia("compare", scene, "-o", output / "notes.txt" if "File" in cause else output, "--size", size)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in output.iterdir()} == before


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and ChromeDriver")
def test_the_page_stands_alone_wipes_and_keeps_names_as_text(compared, tmp_path):
    from selenium import webdriver

    scene, output, _ = compared
    options = webdriver.ChromeOptions()
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--window-size=1200,1000"]
    for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(shutil.copy(output / "report.html", tmp_path / "alone.html").as_uri())
        figure, wipe = (browser.find_element("css selector", name) for name in ("figure", "#wipe"))

        def nearest_picture():
            figure.screenshot(str(tmp_path / "shot.png"))
            shot = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB").resize((128, 72), Image.BOX), float)
            files = {name: Image.open(output / f"{name}.png").convert("RGB") for name in ("irradia", "cycles", "flip")}
            return min(files, key=lambda name: abs(shot - np.asarray(files[name]))[12:, 8:-8].mean())

        assert browser.title == f"{scene.stem}: Irradia and Cycles"
        assert MATERIAL in browser.find_element("id", "materials").text
        assert OBJECT in browser.find_element("id", "differences").text
        assert browser.execute_script("return [document.scripts.length, document.images.length]") == [0, 3]
        for share, name in ((0.49, "irradia"), (-0.49, "cycles")):
            webdriver.ActionChains(browser).drag_and_drop_by_offset(wipe, share * wipe.size["width"], 0).perform()
            assert nearest_picture() == name
        browser.find_element("id", "heat").click()
        assert nearest_picture() == "flip"
