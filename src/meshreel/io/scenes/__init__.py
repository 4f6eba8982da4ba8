"""One reader for each scene format. Each gives an `Asset`."""
