"""Draws an array of pixels in a region."""

from __future__ import annotations

from functools import cache
from typing import Any

import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from irradia.scene.data import Array

Rectangle = tuple[float, float, float, float]  # left, bottom, right and top, in the region's pixels

# Python cannot set a texture's filter in every Blender, so this blends the four nearest texels itself.
_FRAGMENT = """
vec4 texel(ivec2 at) { return texelFetch(image, clamp(at, ivec2(0), textureSize(image, 0) - 1), 0); }
void main() {
  vec2 place = uv * vec2(textureSize(image, 0)) - 0.5, share = fract(place);
  ivec2 at = ivec2(floor(place));
  color = mix(mix(texel(at), texel(at + ivec2(1, 0)), share.x),
              mix(texel(at + ivec2(0, 1)), texel(at + ivec2(1, 1)), share.x), share.y);
  color = min(color, vec4(65504.0));  // the viewport holds half floats, which a sun would overflow
}
"""


@cache
def _shader() -> Any:
    info, interface = gpu.types.GPUShaderCreateInfo(), gpu.types.GPUStageInterfaceInfo("irradia_picture")
    interface.smooth("VEC2", "uv")
    info.push_constant("MAT4", "clip_from_region")
    info.sampler(0, "FLOAT_2D", "image")
    info.vertex_in(0, "VEC2", "position")
    info.vertex_in(1, "VEC2", "corner")
    info.vertex_out(interface)
    info.fragment_out(0, "VEC4", "color")
    info.vertex_source("void main() { uv = corner; gl_Position = clip_from_region * vec4(position, 0.0, 1.0); }")
    info.fragment_source(_FRAGMENT)
    return gpu.shader.create_from_info(info)


class Picture:
    """Keeps the last array on the GPU."""

    def __init__(self) -> None:
        self._pixels: Array | None = None
        self._texture: Any = None

    def draw(self, pixels: Array, rectangle: Rectangle, start: float = 0.0) -> None:
        """`pixels` is [H, W, 4] linear float32, row 0 at the bottom. The share `start` of its width is left out."""
        if pixels is not self._pixels:
            data = gpu.types.Buffer("FLOAT", pixels.size, np.ravel(pixels))
            self._pixels, self._texture = pixels, gpu.types.GPUTexture(pixels.shape[1::-1], format="RGBA32F", data=data)
        left, bottom, right, top = rectangle
        corners = [(start, 0), (1, 0), (start, 1), (1, 1)]
        positions = [(left + u * (right - left), bottom + v * (top - bottom)) for u, v in corners]
        shader = _shader()
        shader.bind()
        shader.uniform_float(
            "clip_from_region", gpu.matrix.get_projection_matrix() @ gpu.matrix.get_model_view_matrix()
        )
        shader.uniform_sampler("image", self._texture)
        batch_for_shader(shader, "TRI_STRIP", {"position": positions, "corner": corners}).draw(shader)
