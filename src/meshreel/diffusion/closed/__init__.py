"""Closed image models: pictures go in and a picture comes out, with no access to attention or latents."""
