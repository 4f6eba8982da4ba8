"""The two stages of the method, composed from geometry and diffusion. Nothing here knows of files."""
