# Second order in time, so the start needs a velocity as well as a shape.
description: A string vibrates in its first and third modes.

domain:
  x: [0, L]                  # bounds may use parameters
  t: [0, 0.8]

unknowns: u(x, t)

parameters:
  L: 1                       # length
  c: 2                       # wave speed

equations: u_tt = c^2*u_xx

conditions:
  - u(x, 0) = sin(pi*x/L) + sin(3*pi*x/L)/2
  - u_t(x, 0) = 0            # released from rest
  - u = 0 on boundary

exact:
  u: sin(pi*x/L)*cos(pi*c*t/L) + sin(3*pi*x/L)*cos(3*pi*c*t/L)/2
