# Rerun with:  pinngen compare specs/studies/first_order.yaml
description: Three textbook recipes for one first-order equation.

domain:
  t: [0, 2]
unknowns: u(t)
equations: u' = sin(2*pi*t)
conditions: u(0) = 1
exact:
  u: 1 + (1 - cos(2*pi*t))/(2*pi)

network: {layers: 2x32, activation: tanh}
training:
  points: 20
  stages: {method: adam, lr: 1e-3, steps: 3000, resample: 1}

compare:
  automatic: true
  variants:
    trial, differences, SGD:
      network: {activation: sigmoid, init: {method: normal, std: 1}}
      training:
        trial: {u: 1 + t*N}
        derivatives: {method: finite_differences, step: 1e-3}
        stages: {method: sgd, lr: 0.01, steps: 500, resample: 1}
    Adam, 20 fresh points:
    Adam, 30 fixed points:
      training: {points: 30, sampler: grid}
      training.stages.resample: 0
