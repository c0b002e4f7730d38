description: Slow drifts between sudden jumps.
domain: {t: [0, 200]}
unknowns: y(t)
parameters: {mu: 100}
equations: y'' = mu*(1 - y^2)*y' - y
conditions: [y(0) = 2, y'(0) = 0]
