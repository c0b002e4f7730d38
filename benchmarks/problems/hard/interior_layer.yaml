description: A thin layer at a turning point.
domain: {x: [-1, 1]}
unknowns: u(x)
parameters: {eps: 1.0e-6, at: 0.3}
equations: eps*u'' + (x - at)*u' = 0
conditions: [u(-1) = -1, u(1) = 1]
