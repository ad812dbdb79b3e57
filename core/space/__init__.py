"""The search space: how settings are encoded, and which of them are allowed. It knows nothing of any model.

A setting has three forms. As a *setting* it maps names to the user's values. As *numbers* it is an array with
the index of each label, as a history holds it. As a *point* it holds positions; see `encoding`. In both
arrays NaN marks a knob that is left alone.
"""
