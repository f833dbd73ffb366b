"""Fit, predict and simulate from tables, for any model and any number of groups."""
