"""Questions about a fitted model: how well it forecasts, what each knob does, and whether to stop."""
