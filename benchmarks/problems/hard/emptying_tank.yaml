description: A tank that runs dry, where the square root has no slope.
domain: {t: [0, 3]}
unknowns: h(t)
equations: h' = -sqrt(max(h, 0))
conditions: h(0) = 1
