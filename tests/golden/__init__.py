"""Seeded results and saved fits of release 0.2.0. `record.py` wrote them, and must be run with that release."""
