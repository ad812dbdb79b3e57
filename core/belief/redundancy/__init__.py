"""Redundancy in a log: duplicated rows, copied or computed columns, and readings that a failure spoilt."""
