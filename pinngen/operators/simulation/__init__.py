"""A classical solver that is derived from the equations, and the data sets that it makes."""
