"""Conversion of a user's table into each participant's stimuli, feedback and responses."""
