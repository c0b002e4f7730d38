# A nonlinear system. Here x and y are unknowns, and t is the only coordinate.
description: A ball flies against quadratic air drag.

domain:
  t: [0, 3.5]                # s

unknowns: x(t), y(t)         # m

parameters:
  m: 1                       # kg
  g: 9.81                    # m/s^2
  k: 0.02                    # drag, kg/m
  v0: 30                     # launch speed, m/s
  theta: pi/4                # launch angle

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
