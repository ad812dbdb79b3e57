"""Training on the loop that users get: real campaigns on simulated worlds, priced by the truth."""
