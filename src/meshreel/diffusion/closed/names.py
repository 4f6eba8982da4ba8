"""What a model's name alone says."""

SHIPPED = "comfy:"


def is_workflow(name: str) -> bool:
    """A workflow runs code on a server, so only the user may name one: no scene, look or project file."""
    return name.strip().lower().endswith(".json") or name.strip().lower().startswith(SHIPPED)
