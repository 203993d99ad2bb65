"""A reconstruction in a real window: its preview, Cancel, undo, and scaling by two clicks."""

import photo_samples as samples
import pytest

START = """
from irradia_addon.reconstruct import result, run
os.environ["IRRADIA_CACHE"] = {cache!r}
assign(scene.irradia, quality="HIGH", splat_budget=3000, photo_size=96)
bpy.ops.ed.undo_push()
bpy.ops.irradia.reconstruct(directory={photos!r})
"""
NAMES = "sorted(obj.name for obj in scene.objects if obj.type != 'CAMERA')"


def test_preview_cancel_finish_scale_and_undo(blender, tmp_path):
    photos = str(samples.write(tmp_path / "Balls", samples.arc(6)))
    blender(START.format(cache=str(tmp_path), photos=photos))
    blender.until("'Refining' in run.latest.task.progress.stage and 'Preview' in scene.objects")
    blender("bpy.ops.irradia.cancel_reconstruction()")
    assert blender(NAMES) == []

    blender(f"scene.irradia.quality = 'DRAFT'; bpy.ops.irradia.reconstruct(directory={photos!r})")
    blender.until("run.latest.is_over")
    assert blender(NAMES) == ["Balls", "Balls Splats"]

    blender("assign(space.region_3d, view_rotation=(1, 0, 0, 0), view_location=(0, -0.5, 0), view_distance=3)")
    x, y = blender("region.x + region.width // 2, bpy.context.window.height - region.y - region.height // 2")
    blender.input("mousemove", x, y)
    blender.screenshot()
    blender("bpy.ops.irradia.scale_splats('INVOKE_DEFAULT')")
    for shift in (-60, 60):
        blender.input("mousemove", x + shift, y, "sleep", 0.3, "click", 1)
        blender.screenshot()
    blender.input("sleep", 0.3, "key", "Return")
    last = "bpy.context.window_manager.operator_properties_last('irradia.scale_splats').length"
    found = blender.until(f"{last} != 1 and {last}", 20)
    assert found == pytest.approx(blender("120 / region.width * 2 * 3 / space.region_3d.window_matrix[0][0]"), rel=0.05)
    blender("bpy.ops.ed.undo(); bpy.ops.ed.undo()")
    assert blender(NAMES) == []
