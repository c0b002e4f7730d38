description: Ten turns of an orbit of eccentricity 0.5.
domain:
  t: [0, 20*pi]
unknowns: x(t), y(t)
equations:
  - x'' = -x/(x^2 + y^2)^(3/2)
  - y'' = -y/(x^2 + y^2)^(3/2)
conditions:
  - x(0) = 0.5
  - y(0) = 0
  - x'(0) = 0
  - y'(0) = sqrt(3)
