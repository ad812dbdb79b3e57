"""Commands, file formats and the public Python API."""
