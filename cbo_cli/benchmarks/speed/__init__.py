"""Runs the speed benchmark. A probe is a function that times one piece of work."""
