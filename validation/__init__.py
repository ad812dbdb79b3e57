"""Statistics, gates and benchmarks. Verdicts come back as data."""
