name: burgers
description: A sine wave steepens into a thin viscous front.
domain:
  x:
  - '-1'
  - '1'
  t:
  - '0'
  - '1'
unknowns:
- u(x, t)
parameters:
  nu: 0.01/pi
equations:
- u_t + u*u_x = nu*u_xx
conditions:
- u(x, 0) = -sin(pi*x)
- u = 0 on boundary
