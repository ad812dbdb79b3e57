"""Whether the advice to stop can be believed, on campaigns whose true remaining gain is known."""
