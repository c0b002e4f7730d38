description: A ramp that steepens into a moving shock at t = 1.
domain: {x: [-1, 2], t: [0, 2]}
unknowns: u(x, t)
equations: u_t + u*u_x = 0
conditions:
  - u(x, 0) = min(1, max(0, 1 - x))
  - u(-1, t) = 1
