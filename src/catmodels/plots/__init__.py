"""Plots for any data set. Each takes Matplotlib axes, or creates them, and returns them."""
