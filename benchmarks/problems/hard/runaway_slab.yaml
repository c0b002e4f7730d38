description: No solution, since a steady state needs a heating below 3.5138.
domain: {x: [0, 1]}
unknowns: u(x)
equations: u'' + 3.52*exp(u) = 0
conditions: [u(0) = 0, u(1) = 0]
