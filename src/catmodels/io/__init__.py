"""Reading and writing tables and matrices."""
