"""Reading and writing saved colorings."""
