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
archive, upgrade, python, scene, output = sys.argv[1:]
assert not importlib.util.find_spec("irradia")

def install(path):
    bpy.ops.extensions.package_install_files(filepath=path, repo="user_default", enable_on_install=True)
    bpy.context.scene.render.engine = "IRRADIA"
    return sys.modules["bl_ext.user_default.irradia.addon"]

def refused(operator):
    try:
        operator()
    except RuntimeError as error:
        print(error)

bpy.ops.wm.open_mainfile(filepath=scene)
addon, render = install(archive), bpy.context.scene.render
render.resolution_percentage, render.filepath = 10, output
refused(bpy.ops.render.render)
refused(bpy.ops.irradia.set_up)
bpy.context.preferences.system.use_online_access = True
bpy.ops.irradia.set_up()
print(*addon.setup.status.diagnosis.lines(), sep=os.linesep)
tree = bpy.context.scene.world.node_tree
tree.links.new(tree.nodes.new("ShaderNodeTexSky").outputs[0], tree.nodes["Background"].inputs[0])
bpy.ops.render.render(write_still=True)
assert os.path.exists(sys.modules["irradia"].__file__), "baking the sky removed the extensions' wheels"

addon = install(upgrade)
bpy.ops.render.render()
print("After the upgrade:", addon.worker.get().device, sys.modules["irradia.errors"].MARK)
bpy.ops.irradia.remove()
refused(bpy.ops.irradia.check)
bpy.context.preferences.addons["bl_ext.user_default.irradia"].preferences.python = python
bpy.ops.render.render()
assert "torch" not in sys.modules
bpy.ops.preferences.addon_disable(module="bl_ext.user_default.irradia")
"""


@pytest.fixture
def upgrade(root, tmp_path):
    """A zip of the same version, whose backend differs on both sides of the pipe."""
    copy = shutil.copytree(root, tmp_path / "next", ignore=shutil.ignore_patterns(".*", "dist", "tests"))
    for name, line in (("errors.py", "MARK = 'new add-on'"), ("gi/arrays.py", "DEVICE_NAME = 'new worker'")):
        with (copy / "backends/irradia" / name).open("a") as file:
            print(line, file=file)
    return run(sys.executable, copy / "tools/build_extension.py").splitlines()[-1]


def test_zip_sets_up_renders_and_upgrades(archive, upgrade, scripts, index, demo, tmp_path, rendered_size):
    validator = next(Path(sysconfig.get_path("purelib"), "bpy").glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
    run(sys.executable, validator, "validate", archive)
    environment = {name: value for name, value in os.environ.items() if name != "IRRADIA_PYTHON"}
    environment |= {"BLENDER_USER_RESOURCES": str(tmp_path / "profile"), "IRRADIA_HOME": str(tmp_path / "home")}
    (tmp_path / "profile").mkdir()
    python, output = shutil.which("python", path=scripts), tmp_path / "out.png"

    def blenders_python():
        return {path for path in scripts.parent.rglob("*") if "__pycache__" not in path.parts}

    before, arguments = blenders_python(), (archive, upgrade, python, demo, output)
    printed = run(python, "-c", INSTALL_AND_RENDER, *arguments, env=environment, cwd=tmp_path)
    assert printed.count("Irradia is not set up") >= 2
    for text in ("needs Allow Online Access", "Device: C", "After the upgrade: new worker new add-on"):
        assert text in printed
    assert rendered_size(output) == (128, 72)
    assert blenders_python() == before
    assert [path.suffix for path in (tmp_path / "home").iterdir()] == [".lock"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_install_renders(root, archive, scripts, demo, tmp_path, rendered_size, source):
    if source == "wheel":
        with zipfile.ZipFile(archive) as files:
            url = Path(files.extract(next(n for n in files.namelist() if n.startswith("wheels/i")), tmp_path)).as_uri()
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
