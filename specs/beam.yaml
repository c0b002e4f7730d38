# A point load becomes a jump in the shear force, and a change of section one in the curvature.
description: A stepped beam on two supports carries a weight.

domain:
  x: [0, 4]

unknowns: y(x)

parameters:
  P: 5e3                     # the weight, N

definitions:
  EI: 4e6 if x < 2 else 2e6  # stiffness, N m^2
  M: EI*y''                  # bending moment

equations: M'' = -P*delta(x - 3)

conditions:
  - y = 0 on boundary
  - M = 0 on boundary

outputs:
  moment: M
