name: heat
description: A warm rod cools between two cold ends.
domain:
  x:
  - '0'
  - '1'
  t:
  - '0'
  - '1'
unknowns:
- u(x, t)
parameters:
  alpha: '0.1'
equations:
- u_t = alpha*u_xx
conditions:
- u(x, 0) = sin(pi*x)
- u(0, t) = 0
- u(1, t) = 0
exact:
  u: exp(-alpha*pi^2*t)*sin(pi*x)
