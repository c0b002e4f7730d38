"""Other solvers of the race's problems. Each runs as a module, in a process of its own."""
