"""Holds the samples that one kernel leaves unfinished, packed so that the next has no idle lanes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from .arrays import Bool, Float, UInt32, Vec3, dr, mi, read_row, uniform
from .paths import Path
from .rays import Hit

_WIDTH = 36


@dataclass
class Unfinished:
    """A sample whose gather ray could not read the tokens."""

    path: Path
    hit: Hit
    diffuse_share: Vec3
    pixel: UInt32
    index: UInt32
    shows: Bool  # whether the next rough surface is what a mirror or glass shows


def flatten(value: Any) -> list[Any]:
    if hasattr(value, "__dataclass_fields__"):
        return [leaf for field in fields(value) for leaf in flatten(getattr(value, field.name))]
    return list(value) if dr.depth_v(value) > 1 else [value]


def _rebuild(like: Any, leaves: Iterator[Float]) -> Any:
    if hasattr(like, "__dataclass_fields__"):
        return type(like)(*(_rebuild(getattr(like, field.name), leaves) for field in fields(like)))
    if dr.depth_v(like) > 1:
        return type(like)(*(next(leaves) for _ in like))
    return next(leaves) != 0 if dr.is_mask_v(like) else dr.reinterpret_array(type(like), next(leaves))


@dataclass
class Backlog:
    rows: Float
    length: UInt32

    @staticmethod
    def of(capacity: int) -> Backlog:
        return Backlog(dr.empty(Float, capacity * _WIDTH), uniform(0, UInt32))

    def push(self, sample: Unfinished, active: Bool) -> None:
        leaves = flatten(sample)
        row = [dr.select(v, Float(1), 0) if dr.is_mask_v(v) else dr.reinterpret_array(Float, v) for v in leaves]
        slot = dr.scatter_inc(self.length, UInt32(0), active)
        dr.scatter(self.rows, mi.ArrayXf(row + [Float(0)] * (_WIDTH - len(row))), slot, active)

    def get(self, slot: UInt32) -> Unfinished:
        return _rebuild(dr.zeros(Unfinished), iter(read_row(self.rows, _WIDTH, slot)))
