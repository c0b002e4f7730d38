description: A rectified sine, with kinks that the spec does not locate.
domain: {t: [0, 10]}
unknowns: y(t)
equations: y' = -y + abs(sin(t))
conditions: y(0) = 0
