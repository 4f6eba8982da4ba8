"""Models, the denoiser, DDIM, and recording and injecting attention features. Nothing here knows of meshes."""
