description: A projectile's drag coefficient, from a track whose noise is known.
domain: {t: [0, 3.5]}
unknowns: x(t), y(t)
parameters: {g: 9.81, v0: 30, k: {guess: 0.1, min: 0}}
definitions:
  speed: sqrt(x'^2 + y'^2)
equations:
  - x'' = -k*x'*speed
  - y'' = -g - k*y'*speed
conditions: [x(0) = 0, y(0) = 0, x'(0) = v0*cos(pi/4), y'(0) = v0*sin(pi/4)]
data: {file: measured.csv, noise: 0.5}
