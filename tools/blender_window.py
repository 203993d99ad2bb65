"""Opens the window of the Blender inside a bpy wheel, and runs a script in it. For Linux on x86-64.

    python tools/blender_window.py SCRIPT [ARGUMENT...]

The wheel holds all of Blender's interface, but starts in background mode. This clears that switch
in this process's memory, and then enters Blender's own main loop. It needs binutils' nm.
"""

from __future__ import annotations

import ctypes
import importlib.util
import mmap
import re
import runpy
import subprocess
import sys
from pathlib import Path

SIZE = 1600, 900
_WANTED = "main_python_enter|BKE_sound_force_device|WM_init_state_size_set|BPY_context_get|WM_main"


def _functions(library: Path) -> dict[str, int]:
    """Addresses in this process. The wheel names its functions, but does not export them."""
    ctypes.CDLL(str(library))
    mapping = next(line for line in Path("/proc/self/maps").read_text().splitlines() if str(library) in line)
    listing = subprocess.check_output(["nm", "--no-sort", library], text=True)
    found = re.findall(rf"^(\w+) t (?:_ZN7blender|_Z)?\d*({_WANTED})(?:[EPiv]\w*)?$", listing, re.MULTILINE)
    return {name: int(mapping.split("-")[0], 16) + int(offset, 16) for offset, name in found}


def _leave_background_mode(functions: dict[str, int]) -> None:
    """The switch is the last byte that start-up sets to 1 before it turns the sound off."""
    start = functions["main_python_enter"]
    code = ctypes.string_at(start, 2048)
    call = next(
        match.start()
        for match in re.finditer(rb"\xe8(?=(....))", code, re.DOTALL)
        if start + match.end() + 4 + int.from_bytes(match[1], "little", signed=True)
        == functions["BKE_sound_force_device"]
    )
    *_, store = re.finditer(rb"\xc6[\x05\x80-\x87]....\x01", code[:call], re.DOTALL)
    address = start + store.end() - 1
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    ctypes.c_ubyte.from_address(address).value = 0


def main() -> None:
    spec = importlib.util.find_spec("bpy")
    assert spec and spec.origin
    functions = _functions(Path(spec.origin).resolve())
    _leave_background_mode(functions)
    ctypes.CFUNCTYPE(None, *[ctypes.c_int] * 4)(functions["WM_init_state_size_set"])(0, 0, *SIZE)
    importlib.import_module("bpy")
    context = ctypes.CFUNCTYPE(ctypes.c_void_p)(functions["BPY_context_get"])()
    del sys.argv[0]
    _script = runpy.run_path(sys.argv[0], run_name="__main__")
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(functions["WM_main"])(context)


if __name__ == "__main__":
    main()
