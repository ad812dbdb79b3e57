"""Running the benchmark of the advice to stop."""
