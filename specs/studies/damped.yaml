# Rerun with:  pinngen compare specs/studies/damped.yaml
description: A deep network for a damped oscillator, by RMSprop in batches and then L-BFGS.

domain:
  x: [-1, 1]
unknowns: y(x)
equations: y'' + y' + y = 0
conditions:
  - y(0) = 1
  - y'(0) = 5
exact:
  y: exp(-x/2)*(cos(sqrt(3)*x/2) + 11/sqrt(3)*sin(sqrt(3)*x/2))

network: {layers: 8x20, activation: tanh}
training:
  points: 10000
  stages:
    - {method: rmsprop, lr: 1e-3, epochs: 10, batch: 128}
    - {method: lbfgs, history: 50, steps: 300}

compare:
  automatic: true
  threshold: 1e-3
  variants:
    RMSprop alone:
      training.stages: {method: rmsprop, lr: 1e-3, epochs: 10, batch: 128}
    RMSprop, then L-BFGS:
