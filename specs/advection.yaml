# A periodic coordinate needs no boundary conditions.
description: A pulse drifts round a ring and spreads.

domain:
  x: [0, 2*pi]
  t: [0, 2]

periodic: x

unknowns: u(x, t)

parameters:
  c: 3                       # drift speed
  D: 0.05                    # diffusivity

equations: u_t + c*u_x = D*u_xx

conditions: u(x, 0) = exp(2*cos(x - 1) - 2)
