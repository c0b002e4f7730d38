# Polar coordinates. The centre is no boundary, and needs no condition.
description: A heated disk is warmer on one side of its rim.

coordinates: polar           # gives laplacian its terms in 1/r

domain:
  r: [0, 1]
  theta: [0, 2*pi]

periodic: theta

unknowns: T(r, theta)

equations: -laplacian(T) = 40

conditions: T = 20 + 5*cos(theta) on boundary

exact:
  T: 30 - 10*r^2 + 5*r*cos(theta)
