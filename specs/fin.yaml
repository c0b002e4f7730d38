# A parameter with a range is an input of the model: `predict` reads the columns x and m.
description: One model of a cooling fin for every rate of heat loss.

domain:
  x: [0, 1]

unknowns: T(x)               # m is never written as an argument

parameters:
  m: {range: [0.5, 5]}

equations: T'' = m^2*T

conditions:
  - T(0) = 1
  - T'(1) = 0

exact:
  T: cosh(m*(1 - x))/cosh(m)
