"""A benchmark with a right answer: shots that Cycles renders in full, rebuilt from a few of their frames."""
