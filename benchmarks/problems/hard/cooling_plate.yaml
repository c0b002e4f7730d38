description: Three coordinates, with initial and boundary values that disagree.
domain: {x: [0, 1], y: [0, 1], t: [0, 0.1]}
unknowns: u(x, y, t)
equations: u_t = laplacian(u)
conditions:
  - u(x, y, 0) = 1
  - u = 0 on boundary
