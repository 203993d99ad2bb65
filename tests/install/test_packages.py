"""The zip, the wheel and the repository, each installed away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def archive(root, tmp_path_factory):
    return Path(
        run(sys.executable, root / "tools/build_extension.py", tmp_path_factory.mktemp("dist")).splitlines()[-1]
    )


@pytest.fixture
def scripts(tmp_path):
    """The scripts folder of a new environment that has the dependencies, but not Irradia.

    A plain path in a .pth file does not bring along the editable install of the checkout.
    """
    folder = tmp_path / "environment"
    run(sys.executable, "-m", "venv", folder)
    paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return Path(paths["scripts"])


INSTALL_AND_RENDER = """
import importlib.util, os, sys, bpy
archive, python, scene, output = sys.argv[1:]
assert not importlib.util.find_spec("irradia")
bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
bpy.ops.wm.open_mainfile(filepath=scene)
render = bpy.context.scene.render
render.engine, render.resolution_percentage, render.filepath = "IRRADIA", 10, output
try:
    bpy.ops.render.render()
except RuntimeError as error:
    print(error)
bpy.context.preferences.addons["bl_ext.user_default.irradia"].preferences.python = python
bpy.context.preferences.system.use_online_access = True
bpy.context.scene.world.node_tree.nodes.new("ShaderNodeTexSky")
tree = bpy.context.scene.world.node_tree
tree.links.new(tree.nodes["Sky Texture"].outputs[0], tree.nodes["Background"].inputs[0])
bpy.ops.render.render(write_still=True)
assert "torch" not in sys.modules
assert os.path.exists(sys.modules["irradia"].__file__), "baking the sky removed the extensions' wheels"
bpy.ops.preferences.addon_disable(module="bl_ext.user_default.irradia")
"""


def test_zip_installs_into_a_clean_profile_and_renders(archive, scripts, demo, tmp_path, rendered_size):
    validator = next(Path(sysconfig.get_path("purelib"), "bpy").glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
    run(sys.executable, validator, "validate", archive)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("IRRADIA_")}
    environment["BLENDER_USER_RESOURCES"] = str(tmp_path / "profile")
    (tmp_path / "profile").mkdir()
    python, output = shutil.which("python", path=scripts), tmp_path / "out.png"
    printed = run(python, "-c", INSTALL_AND_RENDER, archive, python, demo, output, env=environment, cwd=tmp_path)
    assert "Name the worker's Python" in printed
    assert rendered_size(output) == (128, 72)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_install_renders(root, archive, scripts, demo, tmp_path, rendered_size, source):
    if source == "wheel":
        with zipfile.ZipFile(archive) as files:
            url = Path(files.extract(next(n for n in files.namelist() if n.endswith(".whl")), tmp_path)).as_uri()
            packed = zipfile.ZipFile(next(tmp_path.glob("wheels/*.whl"))).namelist()
        assert sum(name.endswith(".py") for name in packed) == sum(
            1 for folder in ("addon", "backends") for _ in (root / folder).rglob("*.py")
        )
    elif (root / ".git").exists():
        url = root.as_uri().replace("file://", "git+file://localhost")
    else:
        pytest.skip("this is not a git checkout")
    pip = [shutil.which("python", path=scripts), "-m", "pip", "install", "--quiet"]
    run(*pip, f"irradia[blender] @ {url}", cwd=tmp_path)
    assert (scripts / "irradia").exists() or (scripts / "irradia.exe").exists()
    environment = {name: value for name, value in os.environ.items() if name != "IRRADIA_PYTHON"}
    command = shutil.which("irradia", path=scripts), "render", demo, "-o", "out.png", "--size", "64x36"
    run(*command, env=environment, cwd=tmp_path)
    assert rendered_size(tmp_path / "out.png") == (64, 36)
