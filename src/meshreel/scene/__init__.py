"""Scenes, cameras and their readers. NumPy only."""
