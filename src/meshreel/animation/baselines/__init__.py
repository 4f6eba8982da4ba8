"""The methods that the thesis compares itself with."""
