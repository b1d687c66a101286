"""A tour of the product that needs no account."""
