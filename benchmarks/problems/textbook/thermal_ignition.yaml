description: Ignition and burn-out of a reacting gas in a cooled vessel, in SI units.
domain: {t: [0, 2]}
unknowns: T(t), Y(t)
parameters: {A: 1.0e+8, Ta: 15000, rise: 1200, T0: 700, tau: 2}
definitions:
  rate: A*Y*exp(-Ta/T)
equations:
  - T' = rise*rate - (T - T0)/tau
  - Y' = -rate
conditions:
  - T(0) = T0
  - Y(0) = 1
