"""Shows a result in an editor: one that is open, or else one in a new window."""

from typing import Any

import bpy


def show_painting(image: Any) -> None:
    if bpy.app.background:
        return
    window, area = _editor("IMAGE_EDITOR")
    space = area.spaces.active
    space.image, space.ui_mode, space.show_region_ui = image, "PAINT", True
    _once_drawn(window, area, lambda: bpy.ops.image.view_all(fit_view=True))


def show_compositor() -> None:
    window, area = _editor("CompositorNodeTree")
    area.spaces.active.show_backdrop = True
    _once_drawn(window, area, bpy.ops.node.view_all)


def show_sequencer(scene: Any) -> None:
    window, area = _new_window("SEQUENCE_EDITOR")
    if hasattr(window.workspace, "sequencer_scene"):  # from 5.0, the sequencer shows nothing without one
        window.workspace.sequencer_scene = scene
    area.spaces.active.view_type = "PREVIEW"
    if not bpy.context.screen.is_animation_playing:
        with bpy.context.temp_override(window=window, area=area, region=area.regions[-1]):
            bpy.ops.screen.animation_play()


def _editor(kind: str) -> tuple[Any, Any]:
    areas = ((window, area) for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return next((pair for pair in areas if pair[1].ui_type == kind), None) or _new_window(kind)


def _new_window(kind: str) -> tuple[Any, Any]:
    bpy.ops.wm.window_new()
    window = bpy.context.window_manager.windows[-1]
    (area,) = window.screen.areas
    area.ui_type = kind
    return window, area


def _once_drawn(window: Any, area: Any, operator: Any) -> None:
    """A new editor has no size yet to fit anything to."""

    def call() -> None:
        if window in bpy.context.window_manager.windows[:] and area in window.screen.areas[:]:
            with bpy.context.temp_override(window=window, area=area, region=area.regions[-1]):
                operator()

    bpy.app.timers.register(call, first_interval=0.3)
