description: Convection into thin layers on two faces.
domain: {x: [0, 1], y: [0, 1]}
unknowns: u(x, y)
parameters: {eps: 0.002}
equations: u_x + u_y = eps*laplacian(u)
conditions:
  - u = 0 on x = 1 or y = 1
  - u(0, y) = 1 - exp((y - 1)/eps)
  - u(x, 0) = 1 - exp((x - 1)/eps)
