"""The parts of the benchmarks that need files, clocks, processes or other libraries."""
