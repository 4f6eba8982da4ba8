"""Measures of videos, and the page that compares them."""
