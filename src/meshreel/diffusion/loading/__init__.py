"""Finds, checks and loads a model's files."""
