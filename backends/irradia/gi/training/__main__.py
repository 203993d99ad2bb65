"""python -m irradia.gi.training FOLDER

Renders the examples, trains each learned part and its rival in the ablation, and writes the weights.
With --start it trains only the decoder of those weights further.
All work is kept in FOLDER, so running it again does only what is missing.
"""

from __future__ import annotations

import argparse
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from functools import cached_property, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..arrays import ON_GPU
from ..decoder import Decoder
from ..model import Architecture, Model
from .examples import Measurement, Picture, load_measurements, load_pictures, render_example
from .fit import fit
from .losses import picture_loss, transport_losses

FULL = Architecture()
# By name: the widths of the tokeniser and the attention, and the weight of the consistency loss.
TRANSPORTS = {
    "full": (FULL.tokeniser, FULL.attention, 1.0),
    "no-tokeniser": (0, FULL.attention, 1.0),
    "no-attention": (FULL.tokeniser, 0, 1.0),
    "no-consistency": (FULL.tokeniser, FULL.attention, 0.0),
}
_CROPS_IN_BATCH = 24 if ON_GPU else 4


class Training:
    def __init__(self, folder: Path, scenes: int) -> None:
        self.folder = folder
        self.examples = [folder / "examples" / f"{seed:05}.safetensors" for seed in range(scenes)]

    def render_examples(self, with_transport: bool) -> None:
        seeds = [seed for seed, path in enumerate(self.examples) if not path.exists()]
        jobs = partial(render_example, with_transport=with_transport), seeds, [self.examples[seed] for seed in seeds]
        # Making a scene takes a CPU longer than rendering it takes a GPU.
        with ProcessPoolExecutor(6 if ON_GPU else 1, get_context("spawn")) as pool:
            for seed, _ in zip(seeds, pool.map(*jobs), strict=True):
                print(f"scene {seed + 1} of {len(self.examples)}", flush=True)

    @cached_property
    def pictures(self) -> list[Picture]:
        return [picture for path in self.examples for picture in load_pictures(path)]

    @cached_property
    def measurements(self) -> list[Measurement]:
        return [measurement for path in self.examples for measurement in load_measurements(path)]

    def decoder(self, width: int, steps: int, start: Decoder | None = None) -> Decoder:
        torch.manual_seed(0)
        decoder = start.requires_grad_().train() if start else Model(Architecture(0, 0, width)).decoder

        def loss(random: np.random.Generator) -> Tensor:
            chosen = random.integers(len(self.pictures), size=_CROPS_IN_BATCH)
            return picture_loss(decoder, [self.pictures[i].varied(random) for i in chosen])

        fit(decoder, loss, steps, 7e-4 if start else 1.5e-3, self.folder / f"decoder-{width}.checkpoint")
        return decoder

    def transport(self, name: str, steps: int) -> Model:
        tokeniser, attention, consistency = TRANSPORTS[name]
        torch.manual_seed(0)
        model = Model(Architecture(tokeniser, attention, 0))

        def loss(random: np.random.Generator) -> Tensor:
            terms = transport_losses(model, self.measurements[random.integers(len(self.measurements))])
            return 0.05 * terms["radiance"] + terms["gathered"] + consistency * terms["consistency"]

        parts = nn.ModuleDict({name: part for name in ("tokeniser", "attention") if (part := getattr(model, name))})
        fit(parts, loss, steps, 4e-3, self.folder / f"transport-{name}.checkpoint")
        return model

    def save(self, name: str, transport: Model, decoder: Decoder, width: int) -> None:
        model = Model(Architecture(transport.architecture.tokeniser, transport.architecture.attention, width))
        model.tokeniser, model.attention, model.decoder = transport.tokeniser, transport.attention, decoder
        model.save(self.folder / "weights" / f"{name}.safetensors")

    def all_parts(self, decoder_steps: int, transport_steps: int) -> None:
        learned, plain = self.decoder(FULL.decoder, decoder_steps), self.decoder(0, -(-decoder_steps // 8))
        transports = {name: self.transport(name, transport_steps) for name in TRANSPORTS}
        for name, transport in transports.items():
            self.save(name, transport, learned, FULL.decoder)
        self.save("no-decoder", transports["full"], plain, 0)
        self.save("plain", Model(Architecture(0, 0, 0)), plain, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--decoder-steps", type=int, default=21000)
    parser.add_argument("--transport-steps", type=int, default=800)
    parser.add_argument("--start", type=Path, metavar="WEIGHTS")
    arguments = parser.parse_args()
    training = Training(arguments.folder, arguments.scenes)
    training.render_examples(with_transport=not arguments.start)
    if arguments.start:
        model = Model.load(arguments.start)
        trained = training.decoder(model.architecture.decoder, arguments.decoder_steps, deepcopy(model.decoder))
        # Halfway, it keeps what only the earlier scenes taught, and beats both ends.
        for own, other in zip(model.decoder.parameters(), trained.parameters(), strict=True):
            own.lerp_(other.detach(), 0.5)
        model.save(arguments.folder / "weights" / "full.safetensors")
    else:
        training.all_parts(arguments.decoder_steps, arguments.transport_steps)
    print(f"To ship them, copy {arguments.folder / 'weights' / 'full.safetensors'} to assets/gi.safetensors.")


if __name__ == "__main__":
    main()
