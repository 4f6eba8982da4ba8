"""Rasterising, the atlas, and the maps between a surface and its pictures."""
