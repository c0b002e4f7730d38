description: A string driven very near its third natural frequency, 3 pi.
domain: {x: [0, 1]}
unknowns: u(x)
parameters: {k: 9.42477}
equations: u'' + k^2*u = 0
conditions: [u(0) = 0, u(1) = 1]
