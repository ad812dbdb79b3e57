"""Features of candidate interventions, and the networks and rules that score them."""

INPUT_FORMAT = 2  # the layout of `features.State`, which every checkpoint stores with its weights
