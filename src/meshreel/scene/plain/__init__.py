"""Formats that hold one pose and no more: OBJ, PLY and STL. Numbered files of them make an animation."""
