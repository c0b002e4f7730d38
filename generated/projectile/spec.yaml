name: projectile
description: A ball flies against quadratic air drag.
domain:
  t:
  - '0'
  - '3.5'
unknowns:
- x(t), y(t)
parameters:
  m: '1'
  g: '9.81'
  k: '0.02'
  v0: '30'
  theta: pi/4
definitions:
  speed: sqrt(x'^2 + y'^2)
equations:
- m*x'' = -k*x'*speed
- m*y'' = -m*g - k*y'*speed
conditions:
- x(0) = 0
- y(0) = 0
- x'(0) = v0*cos(theta)
- y'(0) = v0*sin(theta)
