# A complex unknown. Its result columns are psi.re and psi.im.
description: A pulse keeps its shape in the nonlinear Schrodinger equation.

domain:
  x: [-6, 6]
  t: [0, 2]

unknowns: psi(x, t)
complex: psi                 # this also makes I the imaginary unit

definitions:
  pulse: sech(x - t/2)*exp(I*(x/2 + 3*t/8))

equations: I*psi_t + psi_xx/2 + abs(psi)^2*psi = 0

conditions:
  - psi = pulse on t = 0
  - psi = pulse on boundary

exact:
  psi: pulse

outputs:
  power: abs(psi)^2
