"""How many experiments a method wastes: tasks, campaigns, scores and the figures to reach."""
