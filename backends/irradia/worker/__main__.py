"""Starts the worker from this very copy of the package, whichever Python runs this file.

Only the package itself is made importable. Its neighbours may be built for Blender's Python.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

NEEDS = {"numpy": "numpy", "torch": "torch", "mitsuba": "mitsuba", "scipy": "scipy", "safetensors": "safetensors"}
NEEDS |= {"platformdirs": "platformdirs", "rattler": "py-rattler"}
MAIN = "worker.llvm" if "--llvm" in sys.argv else "worker.server"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin on the kernels' cores
if "--call" in sys.argv:
    MAIN = "worker.called"
    NEEDS |= {"av": "av", "cv2": "opencv-python-headless", "PIL": "pillow", "pillow_heif": "pillow-heif"}
    NEEDS |= {"psutil": "psutil", "pycolmap": "pycolmap", "pywt": "pywavelets", "zstandard": "zstandard"}

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"{sys.executable} is too old: Irradia needs Python 3.11 or later.")
if missing := [package for module, package in NEEDS.items() if not importlib.util.find_spec(module)]:
    sys.exit(f"{sys.executable} lacks packages. Install them with: pip install {' '.join(missing)}")

# Python 3.11 would keep bytecode that a full disk has cut short, and then never start again.
sys.dont_write_bytecode |= min(shutil.disk_usage(Path(each).parent).free for each in (__file__, sys.executable)) < 2**27
spec = importlib.util.spec_from_file_location("irradia", Path(__file__).resolve().parents[1] / "__init__.py")
assert spec and spec.loader
sys.modules["irradia"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["irradia"])
importlib.import_module(f"irradia.{MAIN}").main()
