description: No solution beyond t = 1.
domain: {t: [0, 2]}
unknowns: y(t)
equations: y' = y^2
conditions: y(0) = 1
