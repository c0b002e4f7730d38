# An eigenproblem: a parameter with a guess, and one more condition. The nearest mode is returned.
description: The second state of a particle in a parabolic well.

domain:
  x: [-7, 7]

unknowns: psi(x)

parameters:
  E: {guess: 1.4}            # the levels are 0.5, 1.5, 2.5, ...

equations: -psi''/2 + x^2/2*psi = E*psi

conditions:
  - psi = 0 on boundary
  - integral(psi^2, x, -7, 7) = 1
