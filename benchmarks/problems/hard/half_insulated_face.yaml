description: A value meets a flux in the middle of a face, in a square-root singularity.
domain: {x: [-1, 1], y: [0, 1]}
unknowns: u(x, y)
equations: laplacian(u) = 0
conditions:
  - u = 0 on y = 0 and x < 0
  - dn(u) = 0 on y = 0 and x > 0
  - u = sqrt((sqrt(x^2 + y^2) + x)/2) on x = -1 or x = 1 or y = 1
