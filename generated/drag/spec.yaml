name: drag
description: A projectile's drag coefficient, learned from a noisy track.
domain:
  t:
  - '0'
  - '3.5'
unknowns:
- x(t), y(t)
parameters:
  g: '9.81'
  v0: '30'
  theta: pi/4
  k:
    guess: '0.1'
    min: '0'
definitions:
  speed: sqrt(x'^2 + y'^2)
equations:
- x'' = -k*x'*speed
- y'' = -g - k*y'*speed
conditions:
- x(0) = 0
- y(0) = 0
- x'(0) = v0*cos(theta)
- y'(0) = v0*sin(theta)
data:
- file: drag.csv
  noise:
    x: 1/2
    y: 1/2
  columns:
    t: t
    x: x
    y: y
