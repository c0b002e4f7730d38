name: oscillator
description: A mass on a damped spring is pulled aside and let go.
domain:
  t:
  - '0'
  - '3'
unknowns:
- y(t)
parameters:
  m: '0.25'
  c: '0.6'
  k: '40'
  y0: '0.02'
  decay: c/(2*m)
  omega: sqrt(k/m - decay^2)
equations:
- m*y'' + c*y' + k*y = 0
conditions:
- y(0) = y0
- y'(0) = 0
exact:
  y: y0*exp(-decay*t)*(cos(omega*t) + decay/omega*sin(omega*t))
outputs:
  energy: m*y'^2/2 + k*y^2/2
