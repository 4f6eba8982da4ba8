"""Stage 1: from a prompt and some meshes to a look."""
