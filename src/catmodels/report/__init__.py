"""Results as files and as one self-contained page."""
