"""Stage 2: from a shot and its looks to frames."""
