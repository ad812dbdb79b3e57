"""The speed benchmark: its workloads, its measurements and its checks."""
