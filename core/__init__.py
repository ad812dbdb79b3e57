"""The pure engine: no I/O, explicit random keys, immutable data."""
