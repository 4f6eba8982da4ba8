"""How large an input may be. Past these, meshreel refuses at once instead of running out of memory."""

TRIANGLES = 5_000_000
NODES = 200_000
# Numbers decoded from one scene file, morph targets and animation included.
SCENE_VALUES = 300_000_000
FRAMES = 1_000_000
PIXELS = 4096 * 4096
SIDE = 8192
SOURCE_VIEWS = 32
PROMPT_CHARACTERS = 5000
# A comparison page holds its pictures: this many takes, of this many pixels over all frames.
COMPARED_TAKES = 8
COMPARED_PIXELS = 500 * 512 * 512
