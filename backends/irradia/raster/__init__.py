"""The differentiable splat rasteriser: see `render`."""
