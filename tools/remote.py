"""Runs inside Blender's window: evaluates the code that desktop.py sends down one pipe, and answers up another."""

import ast
import json
import os
import select
import sys
import traceback
from contextlib import nullcontext
from typing import Any

import bpy

requests, answers = (os.fdopen(int(number), mode) for number, mode in zip(sys.argv[-2:], "rw", strict=True))


def areas(kind: str = "VIEW_3D") -> list[bpy.types.Area]:
    return [area for window in bpy.context.window_manager.windows for area in window.screen.areas if area.type == kind]


names: dict[str, Any] = {"bpy": bpy, "sys": sys, "os": os, "areas": areas}


def evaluate(code: str) -> Any:
    """In the first 3D view. The value is that of the last line, if that is an expression."""
    *body, last = ast.parse(code).body
    if not isinstance(last, ast.Expr):
        return evaluate(f"{code}\nNone")
    override: Any = nullcontext()
    if areas() and "open_mainfile" not in code and "read_homefile" not in code:
        area, window = areas()[0], bpy.context.window_manager.windows[0]
        region = [region for region in area.regions if region.type == "WINDOW"][-1]
        names.update(area=area, region=region, space=area.spaces[0], scene=window.scene)
        override = bpy.context.temp_override(window=window, area=area, region=region)
    with override:
        exec(compile(ast.Module(body, []), "request", "exec"), names)
        return eval(compile(ast.Expression(last.value), "request", "eval"), names)


def poll() -> float:
    if select.select([requests], [], [], 0)[0]:
        if not (line := requests.readline()):
            os._exit(0)
        try:
            answer = {"value": evaluate(json.loads(line))}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer, default=str), file=answers, flush=True)
    return 0.005


bpy.context.preferences.view.show_splash = False
bpy.app.timers.register(poll, first_interval=0.5, persistent=True)
