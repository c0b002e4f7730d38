description: The potential across an abrupt silicon junction at equilibrium, in SI units.
domain: {x: [-1.0e-6, 1.0e-6]}
unknowns: psi(x)
parameters: {q: 1.602e-19, eps: 1.036e-10, ni: 1.0e+16, N: 1.0e+22, VT: 0.02585}
definitions:
  doping: N if x > 0 else -N
equations: eps*psi'' = q*(2*ni*sinh(psi/VT) - doping)
conditions:
  - psi(-1.0e-6) = -VT*asinh(N/(2*ni))
  - psi(1.0e-6) = VT*asinh(N/(2*ni))
