"""Enables a model: downloads it if need be, and tries it. The work runs in the worker's Python."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..worker.calls import call
from . import hub, registry
from .hub import Offer
from .registry import Model


def enable(offer: Offer, *arguments: Any, **options: Any) -> Model:
    """The rest is as for `irradia.reconstruct.reconstruct`."""
    return Model(**call("models.enabling", vars(offer), *arguments, **options))


def serve(request: dict[str, Any], tell: Callable[[str, Any], None]) -> dict[str, Any]:
    from ..reconstruct.proof import prove

    hub.fetch(offer := Offer(**request), lambda share, text: tell("progress", (0.9 * share, text)))
    tell("progress", (0.9, "Trying it on known renders"))
    files = [file["path"] for file in offer.files]
    (model := Model(offer.name, offer.licence, files, registry.stamps(files), *prove(list(map(Path, files))))).enable()
    return vars(model)
