# An integral with a bound that moves. Its variable s is a new name.
description: A mass on a spring whose damping remembers the past.

domain:
  t: [0, 10]

unknowns: y(t)

parameters:
  tau: 0.5                   # how long the memory lasts

equations: y'' + y + integral(exp((s - t)/tau)*y'(s), s, 0, t) = 0

conditions:
  - y(0) = 1
  - y'(0) = 0
