"""Choosing settings: the utility of a setting, the search for good ones, and batches of them.

A *point* is a setting as an array `[knobs]` of positions (see `core.space.encoding`), with NaN for a knob
that is left alone. *Draws* are posterior samples of an expected value. The *gain* of a setting is its
improvement on the baseline, in standard deviations of the target, and more is always better.
"""
