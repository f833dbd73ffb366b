"""The uncertainty of fits: intervals, model comparison, partial pooling, recovery and design search."""
