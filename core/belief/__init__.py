"""The posterior over graphs and mechanisms, and prediction under an intervention."""
