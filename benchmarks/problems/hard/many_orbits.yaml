description: Twenty turns of an eccentric orbit.
domain: {t: [0, 126]}
unknowns: x(t), y(t)
parameters: {e: 0.6}
equations:
  - x'' = -x/(x^2 + y^2)^(3/2)
  - y'' = -y/(x^2 + y^2)^(3/2)
conditions: [x(0) = 1 - e, y(0) = 0, x'(0) = 0, y'(0) = sqrt((1 + e)/(1 - e))]
