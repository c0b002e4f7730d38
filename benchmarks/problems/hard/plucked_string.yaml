description: A kink that travels and reflects.
domain: {x: [0, 1], t: [0, 1]}
unknowns: u(x, t)
equations: u_tt = u_xx
conditions:
  - u(x, 0) = min(x/0.3, (1 - x)/0.7)
  - u_t(x, 0) = 0
  - u = 0 on boundary
