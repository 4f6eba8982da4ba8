"""Readers that run in a child process, because their libraries can crash or live inside Blender.

They never import the rest of meshreel. Those that Blender's own Python runs need only NumPy and each other.
"""
