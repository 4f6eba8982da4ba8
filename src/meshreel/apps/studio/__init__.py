"""`meshreel studio`: a project that the server keeps on disk, and a page in the browser that shows it."""
