"""Trains the pocket model on pictures that it renders itself: `python -m training`."""
