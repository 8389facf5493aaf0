"""Models written in Python: the function is run once, on values that record what is done to them."""
