"""Redundancy in a log: duplicated rows, copied columns, and columns computed from the target."""
