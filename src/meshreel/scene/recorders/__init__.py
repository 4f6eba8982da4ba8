"""Readers that run in a child process, because their libraries can crash or live inside Blender.

They need only NumPy and each other, never the rest of meshreel: Blender's own Python runs them too.
"""
