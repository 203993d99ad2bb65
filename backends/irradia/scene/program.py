"""Compiles a shader's expressions to the instructions that `irradia.gi.materials` interprets.

An instruction is 16 floats: opcode, target register, data, flags, and three operands of four
floats each. An operand is a constant, then the register that replaces it or -1.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import IrradiaError
from .data import Image, Material
from .expression import OPCODES, ZERO, Expr, Input
from .surface import FIELDS, NORMALS, Shader

REGISTERS = 64


def _schedule(roots: list[Expr]) -> tuple[list[Expr], dict[Expr, int]]:
    """Distinct computations with operands first, and each expression's place among them."""
    steps: list[Expr] = []
    place: dict[Expr, int] = {}
    known: dict[Any, int] = {}
    pending = [root for root in roots if not root.is_constant]
    while pending:
        expr = pending[-1]
        waiting = [operand for operand in expr.operands if not operand.is_constant and operand not in place]
        if waiting:
            pending += waiting
            continue
        pending.pop()
        operands = tuple(operand.data if operand.is_constant else place[operand] for operand in expr.operands)
        place[expr] = known.setdefault((expr.op, operands, expr.data, expr.flags), len(steps))
        if place[expr] == len(steps):
            steps.append(expr)
    return steps, place


def compile_shader(shader: Shader) -> Material:
    roots = [getattr(shader, name) for name in FIELDS]
    normals, others = (
        [getattr(shader, name) for name in FIELDS if (name in NORMALS) == side] for side in (True, False)
    )
    steps, place = _schedule(normals + others)  # from the last to the first
    without_normals = max((place[root] + 1 for root in others if root in place), default=0)
    last_use = {place[operand]: i for i, step in enumerate(steps) for operand in step.operands if operand in place}
    last_use |= {place[root]: len(steps) for root in roots if root in place}

    free = list(range(REGISTERS))[::-1]
    registers: list[int] = []
    images: dict[Image, int] = {}
    attributes: dict[str, int] = {}

    def encoded(expr: Expr) -> tuple[float, ...]:
        return (*expr.data, -1) if expr.is_constant else (0, 0, 0, registers[place[expr]])

    code = np.zeros((len(steps), 4, 4), np.float32)
    for i, step in enumerate(steps):
        inputs = {place[operand] for operand in step.operands if operand in place}
        free += [registers[source] for source in sorted(inputs) if last_use[source] == i]
        if not free:
            raise IrradiaError(f"its nodes hold more than {REGISTERS} values at once")
        registers.append(free.pop())
        data = step.data or 0
        if step.op == "image":
            data = images.setdefault(step.data, len(images))
        elif step.op == "attribute":
            data = attributes.setdefault(step.data, len(attributes))
        operands = (*step.operands, ZERO, ZERO, ZERO)[:3]
        code[i] = [(OPCODES[step.op], registers[i], data, step.flags), *map(encoded, operands)]
    values = np.array([encoded(root) for root in roots], np.float32)
    return Material(np.nan_to_num(values), code.reshape(-1, 16), list(images), list(attributes), without_normals)


def reads(material: Material, *inputs: Input) -> bool:
    return any(each in inputs for each in material.code[material.code[:, 0] == OPCODES["input"], 2].tolist())


def may_have(material: Material, *names: str) -> bool:
    """Whether any of these Surface fields can be other than zero."""
    rows = material.values[[FIELDS.index(name) for name in names]]
    return bool((rows != (0, 0, 0, -1)).any())


def without_strength(world: Material) -> tuple[Material, float]:
    """If its emission ends by being multiplied with a positive number, the world without that, and the number."""
    if not len(world.code):
        return world, 1.0
    (opcode, target, *_), source, factor, added = world.code[-1].reshape(4, 4).tolist()
    values, strength = world.values.copy(), factor[0]
    is_scaling = opcode == OPCODES["multiply_add"] and factor == [*[strength] * 3, -1] and added == [0, 0, 0, -1]
    if not (is_scaling and strength > 0 and values[FIELDS.index("emission"), 3] == target):
        return world, 1.0
    values[FIELDS.index("emission")] = source
    return replace(world, values=values, code=world.code[:-1], without_normals=len(world.code) - 1), strength
