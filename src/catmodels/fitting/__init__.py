"""Objectives, their minimization, and the likelihood around a minimum."""
