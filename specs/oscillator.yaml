# An ordinary differential equation in SI units. Nothing needs rescaling.
description: A mass on a damped spring is pulled aside and let go.

domain:
  t: [0, 3]                  # s

unknowns: y(t)               # m

parameters:
  m: 0.25                    # kg
  c: 0.6                     # N s/m
  k: 40                      # N/m
  y0: 0.02                   # m
  decay: c/(2*m)             # a parameter may use earlier ones
  omega: sqrt(k/m - decay^2)

equations: m*y'' + c*y' + k*y = 0    # primes are derivatives

conditions:
  - y(0) = y0
  - y'(0) = 0

outputs:
  energy: m*y'^2/2 + k*y^2/2

exact:
  y: y0*exp(-decay*t)*(cos(omega*t) + decay/omega*sin(omega*t))
