"""A comparison's figures: as JSON, as lines of text, and as one self-contained page."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from string import Template
from typing import Any, Literal

from ..files import ASSETS

PICTURES = ("irradia", "cycles", "flip")  # each a PNG file beside the report


@dataclass
class Report:
    scene: str
    size: list[int]
    quality: str
    flip: float
    psnr: float
    irradia_seconds: float
    irradia_device: str
    cycles_seconds: float  # for the reference
    cycles_samples: int
    cycles_device: str
    reference_reused: bool
    equal_error_samples: float
    equal_error_seconds: float
    equal_error_bound: Literal["about", "at most", "more than"]
    materials: list[dict[str, Any]]  # name, error_share, pixel_share and flip; the largest share of the error first
    differences: list[str]

    @staticmethod
    def load(folder: Path) -> Report:
        return Report(**json.loads((folder / "report.json").read_bytes()))

    def save(self, folder: Path) -> None:
        """The pictures must be there already."""
        (folder / "report.json").write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")
        (folder / "report.html").write_text(self._page(folder), encoding="utf-8", errors="replace")

    def figures(self) -> dict[str, str]:
        samples = f"{self.equal_error_samples:.0f} sample{'s' * (round(self.equal_error_samples) != 1)}"
        reused = ", reused" * self.reference_reused
        return {
            "FLIP": f"{self.flip:.3f}",
            "PSNR": f"{self.psnr:.1f} dB",
            "Irradia": f"{self.irradia_seconds:.1f} s, {self.quality.title()}",
            "Cycles": f"{self.cycles_seconds:.1f} s, {self.cycles_samples} samples{reused}",
            "Same error in Cycles": f"{self.equal_error_bound} {samples}, {self.equal_error_seconds:.1f} s",
        }

    def _page(self, folder: Path) -> str:
        def rows(table: list[Any]) -> str:
            return "\n".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in table)

        devices = {"Irradia's device": self.irradia_device, "Cycles' device": self.cycles_device}
        materials = [
            (m["name"], f"{m['error_share']:.0%}", f"{m['pixel_share']:.0%}", f"{m['flip']:.3f}")
            for m in self.materials
        ]
        return Template((ASSETS / "report.html").read_text(encoding="utf-8")).substitute(
            {name: base64.b64encode((folder / f"{name}.png").read_bytes()).decode() for name in PICTURES},
            scene=escape(self.scene),
            aspect=self.size[0] / self.size[1],
            figures=rows(list((self.figures() | devices).items())),
            materials=rows(materials),
            differences=rows([[text] for text in self.differences or ["None"]]),
        )
