"""The Blender extension, and what packs it."""
