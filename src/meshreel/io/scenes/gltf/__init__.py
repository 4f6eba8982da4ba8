"""The reader for glTF 2.0 and GLB."""
