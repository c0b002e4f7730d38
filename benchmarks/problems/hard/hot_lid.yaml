description: Boundary values that disagree at two corners.
domain: {x: [0, 1], y: [0, 1]}
unknowns: u(x, y)
equations: laplacian(u) = 0
conditions:
  - u = 1 on y = 1
  - u = 0 on x = 0 or x = 1 or y = 0
