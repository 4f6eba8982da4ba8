"""How large an input may be. Past these, meshreel refuses at once instead of running out of memory."""

from meshreel.errors import MeshreelError

TRIANGLES = 5_000_000
NODES = 200_000
# Levels of nodes, one inside another.
NESTING = 2000
FILE_BYTES = 1_500_000_000
UPLOAD_BYTES = 500_000_000
# Numbers decoded from one scene file, morph targets and animation included.
SCENE_VALUES = 300_000_000
FRAMES = 1_000_000
FIRST_FRAME = 9_999_999
AUDIO_CHANNELS = 8
PIXELS = 4096 * 4096
SIDE = 8192
IMAGE_PIXELS = 8192 * 8192
# In a look, and among those that --sources gives.
SOURCE_VIEWS = 512
GIVEN_VIEWS = 32
LOOKS = 15
LIGHTS = 1000
KEYS = 100_000
PARTS = 8
CANDIDATES = 16
PROMPT_CHARACTERS = 5000
# A comparison page holds its pictures: this many takes, of this many pixels over all frames.
COMPARED_TAKES = 8
COMPARED_PIXELS = 500 * 512 * 512


def check_triangles(count: int) -> None:
    if count > TRIANGLES:
        raise MeshreelError(f"It has {count:,} or more triangles, over the limit of {TRIANGLES:,}. Decimate it.")
