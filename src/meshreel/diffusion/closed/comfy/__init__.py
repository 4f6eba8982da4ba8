"""The user's own ComfyUI as a closed model."""
