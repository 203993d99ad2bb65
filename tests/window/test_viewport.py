"""The live viewport in a real window. The oracle is Cycles' viewport, on the same screen."""

import time

import numpy as np
import psutil
import pytest

CUBES = """
red = add("cube", glowing(1, 0, 0), location=(0.8, 0.3, 0), size=1)
green = add("cube", glowing(0, 1, 0), location=(-1, 0, 0.5), size=0.7)
space.region_3d.view_distance = 6
"""
LIT = """
add("plane", size=8)
cube = add("cube", location=(0, 0, 0.5), size=1)
lamp = add_light("AREA", (1, -1, 3), energy=100)
space.region_3d.view_distance = 6
scene.cycles.preview_samples, scene.irradia.viewport_samples = 32, 8
"""
TOGGLE = "bpy.ops.irradia.toggle_viewport()"


def settled(blender):
    blender.screenshot()
    blender.until("settled()")
    return blender.view()


def blocks(picture, side=16):
    height, width = (length // side for length in picture.shape[:2])
    return picture[: height * side, : width * side].reshape(height, side, width, side, 3).mean(axis=(1, 3))


def assert_like_cycles(blender, tolerance=0.3):
    """Ends with Cycles in the viewport. An edge may be one of its pixels off, which are four of the screen's."""
    ours, deadline = blocks(settled(blender)), time.monotonic() + 20
    assert ours.std() > 0.02, "the view is blank"
    blender("scene.render.engine = 'CYCLES'")
    blender.until("not viewports")
    while (error := abs(blocks(blender.view()) - ours)).max() > tolerance or error.mean() > 0.01:
        assert time.monotonic() < deadline, (error.max(), error.mean())


def test_the_button_restores_the_engine_and_the_shading(blender):
    blender(f"space.shading.type = 'WIREFRAME'; {TOGGLE}")
    assert blender("scene.render.engine, space.shading.type") == ["IRRADIA", "RENDERED"]
    settled(blender)
    blender(TOGGLE)
    assert blender("scene.render.engine, space.shading.type") == ["CYCLES", "WIREFRAME"]
    blender.until("not viewports and not worker.running().listeners")


CAMERA = "view.view_perspective = 'CAMERA'; view.view_camera_zoom = 8; view.view_camera_offset = (0.1, -0.05)"
SHIFT = "scene.camera.data.shift_x = 0.2"
BORDER = "use_border=True, border_min_x=0.3, border_max_x=0.7, border_min_y=0.2, border_max_y=0.6"
VIEWS = {
    "free, with a shifted camera": SHIFT,
    "orthographic": "view.view_perspective = 'ORTHO'",
    "camera": f"{CAMERA}; {SHIFT}",
    "orthographic camera": f"{CAMERA}; {SHIFT}; scene.camera.data.type = 'ORTHO'",
    "camera border": f"{CAMERA}; assign(scene.render, {BORDER})",
    "free border": f"assign(space, {BORDER.replace('border', 'render_border')})",
    "camera with depth of field": "view.view_perspective = 'CAMERA'; "
    "assign(scene.camera.data.dof, use_dof=True, focus_distance=3, aperture_fstop=0.3)",
    "panoramic camera": "view.view_perspective = 'CAMERA'; "
    "assign(scene.camera.data, type='PANO', panorama_type='EQUIANGULAR_CUBEMAP_FACE')",
    "local view": "bpy.ops.view3d.localview(frame_selected=False)",
    "hidden": "red.hide_set(True)",
    "edit mode": "bpy.ops.object.mode_set(mode='EDIT'); bpy.ops.transform.translate(value=(0, 0, 1))",
    "edit mode with a modifier": "green.modifiers.new('', 'SUBSURF'); bpy.ops.object.mode_set(mode='EDIT'); "
    "bpy.ops.transform.translate(value=(0, 0, 1))",
    "mirrored": "red.scale = (-1, 1, 2); green.scale = (-1, -2, -1)",
    "transparent film": "scene.render.film_transparent = True",
    "frame change": "red.keyframe_insert('location'); red.location.z = 1; red.keyframe_insert('location', frame=5)"
    "; scene.frame_set(3)",
}


@pytest.mark.parametrize("change", VIEWS.values(), ids=VIEWS)
def test_it_follows_a_change_to_cycles_framing(blender, change):
    blender(CUBES + TOGGLE)
    settled(blender)
    blender(f"view = space.region_3d; {change}")
    assert_like_cycles(blender)


EDITS = {
    "light": "lamp.data.energy = 200; lamp.data.color = (1, 0.5, 0.2)",
    "material": "cube.active_material.node_tree.nodes['Diffuse BSDF'].inputs[0].default_value = (0, 0, 0.8, 1)",
    "mirrored light": "lamp.scale = (-1, 2, 1); cube.location.x = 1",
    "baked world": "set_world(lambda tree: node(tree, 'TexGabor'))",
    "studio light": "assign(space.shading, use_scene_lights_render=False, use_scene_world_render=False, "
    "studiolight_rotate_z=1, studiolight_background_alpha=1, studiolight_intensity=0.5)",
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_it_follows_an_edit_to_cycles_picture(blender, edit):
    blender(LIT + TOGGLE)
    before = settled(blender)
    blender(edit)
    assert abs(settled(blender) - before).max() > 0.2
    assert_like_cycles(blender)


def test_display_changes_and_selection_render_nothing_again(blender):
    blender(LIT + TOGGLE)
    before = settled(blender)
    blender("frame = viewports[0].live.frame")
    blender("scene.view_settings.view_transform, scene.view_settings.exposure = 'AgX', 2; lamp.select_set(True)")
    assert settled(blender).mean() > before.mean() + 0.05
    assert blender("viewports[0].live.frame is frame")


def test_overlays_hide_behind_objects(blender):
    blender(
        f"""
        add("cube", glowing(0, 0, 1), size=4)
        empty = link("empty", None, empty_display_type="SPHERE")
        bpy.ops.object.select_all(action="DESELECT")
        assign(space.overlay, show_overlays=True, show_cursor=False, show_object_origins=False, show_text=False)
        assign(space.overlay, show_floor=False, show_axis_x=False, show_axis_y=False)
        {TOGGLE}
        """
    )

    def marked():
        picture = settled(blender)
        row, column = np.array(picture.shape[:2]) // 2
        return (picture[row - 50 : row + 50, column - 50 : column + 50, 2] < 0.8).sum()

    assert marked() == 0
    blender("empty.show_in_front = True")
    assert marked() > 50


def test_two_viewports_undo_and_file_load(blender, tmp_path):
    def colors():
        blender.screenshot()
        blender.until("len(viewports) == 2 and settled()")
        return sorted(blender("[(v.live.frame.color[..., :3].max(axis=(0, 1)) > 0.5).tolist() for v in viewports]"))

    blender(f"{CUBES}bpy.ops.ed.undo_push(); bpy.ops.irradia.toggle_viewport('EXEC_DEFAULT', True)")
    blender("bpy.ops.screen.area_split(direction='VERTICAL')")
    blender("for each in areas(): each.spaces[0].shading.type = 'RENDERED'")
    blender("bpy.ops.view3d.localview(frame_selected=False); bpy.ops.ed.undo_push()")
    original = [[False, True, False], [True, True, False]]
    assert colors() == original
    blender(f"bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / 'saved.blend')!r})")
    blender("red.active_material.node_tree.nodes['Emission'].inputs[0].default_value = (0, 0, 1, 1)")
    blender("green.data.clear_geometry(); bpy.ops.ed.undo_push()")
    assert colors() == [[False, False, False], [False, False, True]]
    blender("bpy.ops.ed.undo()")
    assert colors() == original
    blender(f"bpy.ops.wm.open_mainfile(filepath={str(tmp_path / 'saved.blend')!r})")
    assert not blender("sys.modules['irradia_addon.engine.switch']._former_shading")  # or a new view may inherit it
    blender("for each in areas(): each.spaces[0].shading.type = 'RENDERED'")
    assert colors() == original
    blender(TOGGLE)
    assert blender("scene.render.engine") == "CYCLES"


def test_material_thumbnails(blender):
    blender(f"{LIT}{TOGGLE}; look = simple('BsdfDiffuse', Color=(0, 0.8, 0, 1)); look.asset_mark()")
    blender("channels, send = set(), worker.get().send")
    blender("worker.get().send = lambda message: (channels.add(message.channel), send(message))")
    blender("look.asset_generate_preview()")
    blender.until("not bpy.app.is_job_running('RENDER_PREVIEW') and look.preview and any(look.preview.image_pixels)")
    pixels = np.reshape(blender("del worker.get().send\nlook.preview.image_pixels_float[:]"), (-1, 4))
    red, green, _, _ = pixels[pixels[:, 3] > 0.9].mean(axis=0)
    assert green > 0.3 > 3 * red
    assert blender("any(channel.startswith('preview') for channel in channels)")


def test_a_dead_worker_is_named_and_an_edit_starts_another(blender):
    blender(LIT + TOGGLE)
    before = settled(blender)
    blender("worker.running().process.kill()")
    blender.until("'The worker stopped' in viewports[0].status")
    blender("lamp.data.energy *= 4")
    assert settled(blender).mean() > before.mean() + 0.05


def test_500_edits_and_50_resizes_leave_memory_flat(blender):
    blender(
        "bpy.ops.screen.area_split(direction='VERTICAL', factor=0.8)"
    )  # software drawing is quicker in a narrow view
    blender("big = max(areas(), key=lambda each: each.width); big.type = 'CONSOLE'")
    blender(f"{LIT}scene.render.preview_pixel_size = '2'; scene.irradia.viewport_samples = 1; {TOGGLE}")
    settled(blender)
    blender(
        """
        def edit():
            global count
            if viewports[0].live.is_current or count % 5:  # some arrive while the worker is busy
                count += 1
                lamp.data.energy, cube.location.x, cube.data.vertices[0].co.z = count, count / 999, -count / 999
                cube.active_material.node_tree.nodes["Diffuse BSDF"].inputs[0].default_value[0] = count / 999
                assign(space, use_render_border=True, render_border_max_x=1 - count // 10 / 999, render_border_max_y=1)
            return 0.001 if count < limit else None
        count = 0
        """
    )
    processes, sizes = [psutil.Process(blender.process.pid), psutil.Process(blender("worker.get().process.pid"))], []
    for limit in (50, 550):
        blender(f"limit = {limit}; bpy.app.timers.register(edit)")
        blender.until("count >= limit", 300)
        settled(blender)
        sizes.append([process.memory_info().rss / 1e6 for process in processes])
    assert np.diff(sizes, axis=0).max() < 40


def test_comparing_the_view_shows_a_wipe_of_that_view(blender):
    blender(CUBES + "bpy.ops.view3d.localview(frame_selected=False); space.region_3d.view_perspective = 'ORTHO'")
    blender(f"scene.irradia.compare_size, scene.irradia.compare_samples = 256, 8; {TOGGLE}")
    live = settled(blender)
    blender("from irradia_addon.lookdev import overlay; bpy.ops.irradia.compare(source='VIEW')")
    blender.until("overlay.shown or job.latest.error")
    left, bottom, right, top = blender("overlay.shown.rectangle(area, region)")
    wiped = blender.view()[::-1][bottom:top, left:right][::-1]

    def share_and_centre(picture):
        green = (picture[..., 1] - picture[..., 0]) > 0.5
        return [green.mean() ** 0.5, *(np.argwhere(green).mean(axis=0) / green.shape)]

    assert share_and_centre(wiped) == pytest.approx(share_and_centre(live), abs=0.005)
    assert np.median(wiped, axis=(0, 1)) == pytest.approx(np.median(live, axis=(0, 1)), abs=0.01)
    assert (wiped[..., 0] - wiped[..., 1]).max() < 0.2, "the red cube is outside the local view"
    blender.drag((600, 400), (left + (right - left) // 4, 400))
    blender.until("abs(bpy.context.window_manager.irradia.wipe - 0.25) < 0.02", 5)
    blender.input("key", "Escape")
    blender.until("not overlay.shown", 5)


@pytest.mark.parametrize("end", ["kill", "quit"])
def test_nothing_outlives_blender(open_window, end):
    blender = open_window()
    blender(f"add_camera(); scene.irradia.compare_samples = 65536; {TOGGLE}; bpy.ops.irradia.compare()")
    blender.until("job.latest.progress.fraction > 0")
    children = psutil.Process(blender.process.pid).children(recursive=True)
    assert len(children) >= 2
    if end == "kill":
        blender.process.kill()
    else:
        blender("bpy.context.preferences.view.use_save_prompt = False; bpy.ops.wm.quit_blender()")
    blender.process.wait(20)
    deadline = time.monotonic() + 5
    while left := [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
