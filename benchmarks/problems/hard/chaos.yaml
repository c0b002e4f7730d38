description: Chaotic convection, which magnifies early errors about a billion times.
domain: {t: [0, 25]}
unknowns: x(t), y(t), z(t)
equations:
  - x' = 10*(y - x)
  - y' = x*(28 - z) - y
  - z' = x*y - 8*z/3
conditions: [x(0) = -8, y(0) = 7, z(0) = 27]
