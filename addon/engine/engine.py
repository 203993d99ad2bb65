"""The RenderEngine that Blender sees."""

from __future__ import annotations

import traceback
from typing import Any

import bpy

from irradia.errors import IrradiaError

from .. import identity
from ..export.scene import Exporter
from . import final


class IrradiaEngine(bpy.types.RenderEngine):
    bl_idname = identity.ENGINE
    bl_label = "Irradia"
    bl_use_shading_nodes_custom = False
    bl_use_eevee_viewport = True
    bl_use_postprocess = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._exporter = Exporter()

    def render(self, depsgraph: bpy.types.Depsgraph) -> None:
        try:
            final.render(self, depsgraph, self._exporter)
        except final.Cancelled:
            pass
        except Exception as error:
            # Without an error report, Blender would save the empty result over the user's output.
            message = str(error)
            if not isinstance(error, IrradiaError):
                traceback.print_exc()
                message = f"Irradia failed with {type(error).__name__}: {error}"
            self.error_set(message)
            self.report({"ERROR"}, message)

    def update_render_passes(self, scene: bpy.types.Scene, layer: bpy.types.ViewLayer) -> None:
        self.register_pass(scene, layer, "Combined", 4, "RGBA", "COLOR")
        for name in final.enabled_passes(layer):
            label, _, channels, kind = final.PASSES[name]
            self.register_pass(scene, layer, label, len(channels), channels, kind)
