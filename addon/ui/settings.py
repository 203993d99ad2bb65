"""What is stored in a scene, and what lasts only as long as the window."""

import bpy

from irradia.reconstruct.job import CAMERA_HEIGHT_M, DEFAULT_SIZE, LIMITS

from .common import redraw
from .sequence import VideoOffset


class SceneSettings(bpy.types.PropertyGroup):
    # A .blend file stores the numbers, so they never change.
    quality: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Quality",
        items=[
            ("DRAFT", "Draft", "A first look", 0),
            ("STANDARD", "Standard", "For lookdev and previews", 1),
            ("HIGH", "High", "For final pictures", 2),
        ],
        default="STANDARD",
    )
    viewport_samples: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Max Samples", description="The viewport rests once it has this many", default=1024, min=1, max=2**20
    )
    compare_size: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Size", description="The longer side of a comparison", default=640, min=16, max=4096, subtype="PIXEL"
    )
    compare_samples: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Cycles Samples", description="For a comparison's reference", default=256, min=8, max=65536
    )
    splat_budget: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Budget",
        description="How many splats to make. With 0, it follows the number and size of the photos",
        min=0,
        max=LIMITS["budget"][1],
        soft_max=3_000_000,
        step=10_000,
    )
    as_points: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Point Cloud", description="Make coloured points, in place of splats"
    )
    capture_mode: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Pictures",
        items=[
            ("AUTO", "Photos or 360°", "Tell panoramas by their metadata or their shape"),
            ("PHOTOS", "Photos", "Ordinary photos, whatever their shape"),
            ("PANORAMAS", "360° Panoramas", "Equirectangular, and twice as wide as high"),
            (
                "PERSON",
                "Moving Person",
                "Three or more videos, or folders of frames, from fixed cameras around somebody",
            ),
        ],
    )
    first_frame: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="First", description="Of the first video of a person", default=1, min=1
    )
    last_frame: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Last", description="Of the first video of a person. With 0, its end", min=0
    )
    sequence_folder: bpy.props.StringProperty(  # type: ignore[valid-type]
        name="Folder",
        description="For a person's frames. By default a new one, beside the .blend file or else the videos",
        subtype="DIR_PATH",
        options={"PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    offsets: bpy.props.CollectionProperty(type=VideoOffset)  # type: ignore[valid-type]
    camera_height: bpy.props.FloatProperty(  # type: ignore[valid-type]
        name="360° Height",
        description="Of the panorama camera's lens over the floor. It gives the room its true scale",
        default=CAMERA_HEIGHT_M,
        min=0.01,
        max=1000,
        soft_max=3,
        subtype="DISTANCE",
    )
    photo_size: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Photo Size",
        description="Larger photos are shrunk to this longer side",
        default=DEFAULT_SIZE,
        min=LIMITS["max_size"][0],
        max=LIMITS["max_size"][1],
        subtype="PIXEL",
    )
    use_network: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Use for This Scene", description="Take cameras and depth from the enabled network", default=True
    )
    former_engine: bpy.props.StringProperty(  # type: ignore[valid-type]
        description="The engine to go back to when the viewport is turned off", options={"HIDDEN"}
    )


class WindowSettings(bpy.types.PropertyGroup):
    comparison: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Show",
        items=[("WIPE", "Wipe", "Irradia beside Cycles"), ("HEAT", "Heat Map", "The FLIP error of each pixel")],
        update=lambda self, context: redraw("VIEW_3D"),
    )
    wipe: bpy.props.FloatProperty(  # type: ignore[valid-type]
        name="Wipe", default=0.5, min=0, max=1, update=lambda self, context: redraw("VIEW_3D")
    )


CLASSES = (SceneSettings, WindowSettings)
