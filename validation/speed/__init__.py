"""The speed benchmark: its workloads, its measurements and the figures that they must reach."""
