"""Forecasting each row from a model that has not seen it, and scoring those forecasts."""
