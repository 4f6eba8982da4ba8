"""The scenes that ship with meshreel, made in code. `example:walk` names the first."""

from collections.abc import Callable

from meshreel.scene.assets import Asset
from meshreel.scene.examples.small import cloth, turntable, walk
from meshreel.scene.examples.yard import yard

EXAMPLES: dict[str, Callable[[], Asset]] = {"walk": walk, "cloth": cloth, "turntable": turntable, "yard": yard}
