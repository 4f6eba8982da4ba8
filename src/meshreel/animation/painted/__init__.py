"""A video from frames that an artist painted. None of it needs a model or torch."""
