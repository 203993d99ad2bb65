"""The RenderEngine that Blender sees."""

from __future__ import annotations

from typing import Any

import bpy

from irradia.errors import Cancelled, explain

from .. import identity, later
from ..export.passes import PASSES, enabled_passes


class IrradiaEngine(bpy.types.RenderEngine):
    bl_idname = identity.ENGINE
    bl_label = "Irradia"
    bl_use_shading_nodes_custom = False
    bl_use_eevee_viewport = True
    bl_use_postprocess = True
    bl_use_preview = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._exporter = later.scene.Exporter()
        self._viewport: later.viewport.Viewport | None = None

    def render(self, depsgraph: bpy.types.Depsgraph) -> None:
        try:
            (later.final.preview if self.is_preview else later.final.render)(self, depsgraph, self._exporter)
        except Cancelled:
            pass
        except Exception as error:
            # Without an error report, Blender would save the empty result over the user's output.
            self.error_set(message := explain(error))
            self.report({"ERROR"}, message)

    def view_update(self, context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> None:
        self._viewport = self._viewport or later.viewport.Viewport(self)
        self._viewport.update(context, depsgraph)

    def view_draw(self, context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> None:
        if self._viewport:
            self._viewport.draw(context, depsgraph)

    def update_render_passes(self, scene: bpy.types.Scene, layer: bpy.types.ViewLayer) -> None:
        self.register_pass(scene, layer, "Combined", 4, "RGBA", "COLOR")
        for name in enabled_passes(layer):
            label, _, channels, kind = PASSES[name]
            self.register_pass(scene, layer, label, len(channels), channels, kind)
