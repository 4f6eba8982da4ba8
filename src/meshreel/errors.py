"""The one error that meshreel raises for input that it cannot use."""


class MeshreelError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy in one or two lines."""
