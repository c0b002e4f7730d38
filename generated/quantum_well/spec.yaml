name: quantum_well
description: The second state of a particle in a parabolic well.
domain:
  x:
  - '-7'
  - '7'
unknowns:
- psi(x)
parameters:
  E:
    guess: '1.4'
equations:
- -psi''/2 + x^2/2*psi = E*psi
conditions:
- psi = 0 on boundary
- integral(psi^2, x, -7, 7) = 1
