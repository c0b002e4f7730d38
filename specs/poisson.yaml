# A steady problem with each kind of boundary condition.
description: Steady conduction in a slab with held, insulated and cooled sides.

domain:
  x: [0, 2]
  y: [0, 1]

unknowns: u(x, y)

parameters:
  k: 1.5                     # conductivity
  h: 4                       # heat transfer coefficient

definitions:                 # named expressions, to keep the equation readable
  source: 40*exp(-8*(x - 1.2)^2)*sin(pi*y/2)

equations: -k*laplacian(u) = source

conditions:
  - u = 0 on y = 0                   # Dirichlet
  - dn(u) = 0 on x = 0 or y = 1      # Neumann; dn is the outward normal derivative
  - -k*dn(u) = h*u on x = 2          # Robin

outputs:                     # extra columns in the results
  flux_x: -k*u_x
