"""Transformer models, through diffusers' own pipelines."""
