"""Photometric files (IESNA LM-63), as Cycles scales and turns them."""

from __future__ import annotations

import re
from pathlib import Path

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import PROFILE_SHAPE, Array

_MOST_BYTES = 2**24
_WATTS_PER_CANDELA = 4 * np.pi / 177.83  # for daylight, as Cycles takes it
_TYPE_C = 1


def read_profile(node: bpy.types.ShaderNodeTexIES) -> Array:
    """See `Lamp.profile`."""
    if node.mode == "INTERNAL":
        return parse(node.ies.as_string() if node.ies else "")
    try:
        with Path(bpy.path.abspath(node.filepath, library=node.id_data.original.library)).open(
            encoding="latin-1"
        ) as file:
            return parse(file.read(_MOST_BYTES))
    except OSError as error:
        raise IrradiaError(f"its IES file cannot be read ({error.strerror}: {node.filepath})") from error


def parse(text: str) -> Array:
    tilt = re.search(r"TILT\s*=\s*(\S+)", text)
    try:
        numbers = np.array(text[tilt.end() :].replace(",", " ").replace("\x1a", " ").split()[: 2**21] if tilt else [])
        if tilt and tilt[1] == "INCLUDE":
            numbers = numbers[2 + 2 * int(numbers[1]) :]
        _, _, multiplier, rows, columns, kind, *_, ballast, lamp_factor, _ = numbers[:13].astype(float)
        down, around, candelas, _ = np.split(numbers[13:], np.cumsum([int(n) for n in (rows, columns, rows * columns)]))
        down, around, candelas = (part.astype(float) for part in (down, around, candelas))
        candelas = candelas.reshape(int(columns), int(rows)) * multiplier * ballast * lamp_factor
        if not (candelas.size and all((abs(part) < 1e20).all() for part in (down, around, candelas))):
            raise ValueError
    except (ValueError, IndexError, OverflowError) as error:
        raise IrradiaError("its IES data is missing or damaged") from error
    if kind != _TYPE_C:
        raise IrradiaError("only IES data of type C is read")

    height, width = PROFILE_SHAPE
    planes = np.array([np.interp(np.linspace(0, 180, height), down, plane, 0, 0) for plane in candelas])
    # A file holds only as much of the turn as its symmetry needs.
    around, turn = around - around[0], np.linspace(0, 360, width)
    for half in (180, 90):
        turn = np.where((around[-1] <= half) & (turn > half), 2 * half - turn, turn)
    profile = np.array([np.interp(turn, around, ring, period=360) for ring in planes.T])
    return (np.maximum(profile, 0) * _WATTS_PER_CANDELA).astype(np.float32)
