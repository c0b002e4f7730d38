description: A smooth solution from which every neighbour departs like exp(25 t).
domain: {t: [0, 1]}
unknowns: y(t)
equations: y' = 25*(y - sin(t)) + cos(t)
conditions: y(0) = 0
