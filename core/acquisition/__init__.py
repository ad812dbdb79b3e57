"""Choosing settings: what a setting is worth, the search for good ones, and batches of them."""
