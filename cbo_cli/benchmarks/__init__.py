"""The parts of the benchmarks that touch the world: files, clocks, processes and other libraries."""
