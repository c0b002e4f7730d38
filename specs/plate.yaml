# Fourth order, so each edge takes two conditions.
description: A simply supported steel plate bends under a load.

domain:
  x: [0, a]
  y: [0, b]

unknowns: w(x, y)            # deflection, m

parameters:
  a: 1.5                     # m
  b: 1                       # m
  h: 0.01                    # thickness, m
  E: 2e11                    # Young's modulus, Pa
  nu: 0.3                    # Poisson's ratio
  q: 5e3                     # peak pressure, Pa
  D: E*h^3/(12*(1 - nu^2))   # bending stiffness

equations: D*laplacian(laplacian(w)) = q*sin(pi*x/a)*sin(pi*y/b)

conditions:
  - w = 0 on boundary
  - w_xx = 0 on x = 0 or x = a       # the edges carry no bending moment
  - w_yy = 0 on y = 0 or y = b

outputs:
  twisting_moment: -D*(1 - nu)*w_xy

exact:
  w: q*sin(pi*x/a)*sin(pi*y/b)/(D*pi^4*(1/a^2 + 1/b^2)^2)
