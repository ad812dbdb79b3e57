"""The posterior over a mechanism: the regression of one variable on its parents."""
