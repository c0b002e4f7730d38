# Any name that you declare is yours: I is not the imaginary unit, nor gamma a function.
description: The SIR model of an outbreak in a town.

domain:
  t: [0, 60]                 # days

unknowns: S(t), I(t), R(t)   # susceptible, infectious and recovered people

parameters:
  N: 20000                   # population
  beta: 0.8                  # infectious contacts a day
  gamma: 1/4                 # recoveries a day

definitions:
  infections: beta*S*I/N

equations:
  - S' = -infections
  - I' = infections - gamma*I
  - R' = gamma*I

conditions:
  - S(0) = N - 100
  - I(0) = 100
  - R(0) = 0

outputs:
  new_cases: infections
