"""Optimizers over a box and simplexes. They do not depend on models or data."""
