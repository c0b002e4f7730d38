description: Four coordinates.
domain: {x: [0, 1], y: [0, 1], z: [0, 1], t: [0, 0.5]}
unknowns: u(x, y, z, t)
equations: u_t = laplacian(u)
conditions:
  - u = exp(-(x^2 + y^2 + z^2)/(1 + 4*t))/(1 + 4*t)^(3/2) on t = 0 or boundary
