"""A study: data, models and analyses in one file, run in shards."""
