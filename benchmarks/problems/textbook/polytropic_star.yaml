description: Density and enclosed mass of a Sun-like polytrope of index 3, in SI units.
domain: {r: [0, 6.0e+8]}
unknowns: rho(r), M(r)
parameters: {G: 6.674e-11, K: 3.84e+9, rho_c: 76000}
equations:
  - diff(K*rho^(4/3), r) = -G*M*rho/r^2
  - M' = 4*pi*r^2*rho
conditions:
  - rho(0) = rho_c
  - M(0) = 0
