description: A solution that decays by thirteen decades and then grows back.
domain: {t: [0, 2]}
unknowns: y(t)
equations: y' = 60*(t - 1)*y
conditions: y(0) = 1
