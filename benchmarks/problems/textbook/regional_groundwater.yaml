description: Hydraulic head (m) in a basin under a sloping water table.
domain: {x: [0, 6000], z: [0, 1500]}
unknowns: h(x, z)
parameters: {K: 1.0e-5, slope: 0.02, depth: 1500}
equations: div(K*grad(h)) = 0
conditions:
  - h(x, 1500) = depth + slope*x
  - dn(h) = 0 on x = 0 or x = 6000 or z = 0
