import os
import subprocess
import sys

import pytest


def irradia(*arguments, **environment):
    command = [sys.executable, "-m", "irradia", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)


def changed_demo(demo, path, change):
    script = f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(demo)!r}); {change}"
    subprocess.run([sys.executable, "-c", f"{script}; bpy.ops.wm.save_as_mainfile(filepath={str(path)!r})"], check=True)
    return path


def test_png_at_an_awkward_path(demo, tmp_path, rendered_size):
    output = tmp_path / "Tür 写真 $(x) #1" / "out.PNG"
    result = irradia("render", demo, "-o", output, "--size", "96x54", "--quality", "draft", "--device", "cpu")
    assert (result.returncode, result.stderr) == (0, "")
    assert "on CPU" in result.stdout
    assert rendered_size(output) == (96, 54)
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize(("name", "first"), [("shot.exr", "shot_0002.exr"), ("##_shot.exr", "02_shot.exr")])
def test_frames(demo, tmp_path, name, first):
    assert irradia("render", demo, "-o", tmp_path / name, "--size", "32x18", "--frames", "2..3").returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [first, first.replace("2", "3")]
    assert (tmp_path / first).read_bytes()[:4] == b"v/1\x01"


def test_embedded_scripts_never_run_and_gaps_are_named(demo, tmp_path):
    marker = tmp_path / "ran"
    text = f"t = bpy.data.texts.new('x.py'); t.write({f'open({str(marker)!r}, chr(119))'!r}); t.use_module = True"
    scene = changed_demo(demo, tmp_path / "scripted.blend", f"{text}; bpy.context.scene.render.use_motion_blur = True")
    result = irradia("render", scene, "-o", tmp_path / "out.png", "--size", "32x18")
    assert result.stderr == "warning: Motion blur is left out\n"
    assert not marker.exists()


@pytest.mark.parametrize("fault", ["not a file", "format", "no camera", "limit"])
def test_a_failure_is_one_line_and_keeps_the_old_output(demo, tmp_path, fault):
    scene, output = tmp_path / "scene.blend", tmp_path / "out.png"
    output.write_text("old")
    if fault == "format":
        scene.write_text("some text, long enough for a header")
    elif fault == "no camera":
        changed_demo(demo, scene, "bpy.data.objects.remove(bpy.data.objects['Camera'])")
    result = irradia("render", *([demo, "--size", "20000x20000"] if fault == "limit" else [scene]), "-o", output)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert fault in result.stderr.lower()
    assert output.read_text() == "old"


@pytest.mark.parametrize("option", [("--size", "0x5"), ("--size", "big"), ("--frames", "5..2")])
def test_bad_options(demo, option):
    result = irradia("render", demo, "-o", "out.png", *option)
    assert result.returncode == 2
    assert f"'{option[1]}' is not" in result.stderr
