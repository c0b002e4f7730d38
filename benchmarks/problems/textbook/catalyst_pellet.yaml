description: A second-order reaction in a porous sphere behind a gas film, in SI units.
domain: {r: [0, 0.003]}
unknowns: c(r)
parameters: {D: 1.0e-6, k: 2.5, km: 0.02, bulk: 20}
equations: D*(c'' + 2*c'/r) = k*c^2
conditions:
  - c'(0) = 0
  - D*c'(0.003) = km*(bulk - c(0.003))
