"""Builds and renders the shots inside Blender, in its axes: Z is up, and the front is -Y."""
