"""Reading and writing image stacks."""
