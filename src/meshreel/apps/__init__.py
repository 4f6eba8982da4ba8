"""The front ends: the command line, the studio and the extension for Blender."""
