"""Features of candidate interventions, and the networks and rules that score them."""
