"""`meshreel studio`: a page in the browser, over the public API."""
