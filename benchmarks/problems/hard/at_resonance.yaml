description: No solution, since the string is driven at a natural frequency.
domain: {x: [0, 1]}
unknowns: u(x)
equations: u'' + pi^2*u = 1
conditions: [u(0) = 0, u(1) = 0]
