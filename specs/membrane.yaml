# Three coordinates. The picture shows the membrane at four times.
description: A rectangular drumhead vibrates.

domain:
  x: [0, 1.5]
  y: [0, 1]
  t: [0, 0.5]

unknowns: u(x, y, t)

parameters:
  c: 1                       # wave speed
  omega: 5*pi*c/3            # of the mode below

definitions:
  mode: sin(4*pi*x/3)*sin(pi*y)

equations: u_tt = c^2*laplacian(u)   # laplacian runs over space only

conditions:
  - u(x, y, 0) = mode
  - u_t(x, y, 0) = 0
  - u = 0 on boundary

exact:
  u: mode*cos(omega*t)
