"""The public operations, and the files that they read and write."""
