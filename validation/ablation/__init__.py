"""Training several configurations on the same seeds, and comparing them in pairs."""
