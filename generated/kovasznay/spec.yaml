name: kovasznay
description: Steady viscous flow in the wake of a grid.
domain:
  x:
  - '-0.5'
  - '1'
  y:
  - '-0.5'
  - '1.5'
unknowns:
- u(x, y), v(x, y), p(x, y)
parameters:
  Re: '40'
  lambda: Re/2 - sqrt(Re^2/4 + 4*pi^2)
definitions:
  u_wake: 1 - exp(lambda*x)*cos(2*pi*y)
  v_wake: lambda/(2*pi)*exp(lambda*x)*sin(2*pi*y)
equations:
- u*u_x + v*u_y = -p_x + laplacian(u)/Re
- u*v_x + v*v_y = -p_y + laplacian(v)/Re
- u_x + v_y = 0
conditions:
- u = u_wake on boundary
- v = v_wake on boundary
- p(0, 0) = 0
exact:
  u: u_wake
  v: v_wake
  p: (1 - exp(2*lambda*x))/2
outputs:
  vorticity: v_x - u_y
