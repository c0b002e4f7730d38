# Rerun with:  pinngen compare specs/studies/projectile.yaml
# track.csv is the flight for k = 0.02, with normal noise of 0.5 m added.
description: A projectile's drag, fixed or learned from a noisy track, by Adam.

domain:
  t: [0, 3.5]
unknowns: x(t), y(t)
parameters:
  m: 1
  g: 9.81
  v0: 30
  theta: pi/4
  k: {guess: 0.1, min: 0}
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
data: {file: track.csv, noise: 0.5}

network: {layers: 3x50, activation: tanh}
training:
  points: 100
  sampler: grid
  stages: {method: adam, lr: 3e-3, steps: 3000}

compare:
  automatic: true
  variants:
    k fixed:
      parameters.k: 0.02
      data:
    k learned:
    adaptive weights:
      training.weighting: balanced
    decay and a prior:
      parameters.k.prior: {mean: 0.03, std: 0.02}
      training.stages.decay: {method: exponential, rate: 0.5, every: 1000}
      training.weights: {priors: 0.01}
    automatic, k fixed:
      parameters.k: 0.02
      data:
      network:
      training:
