description: An oral dose (mg) in two compartments (mg/L) with saturable elimination, over hours.
domain: {t: [0, 96]}
unknowns: A(t), C(t), P(t)
parameters: {dose: 900, ka: 1.2, V1: 20, V2: 30, Q: 6, Vmax: 20, Km: 4}
equations:
  - A' = -ka*A
  - V1*C' = ka*A - Q*(C - P) - Vmax*C/(Km + C)
  - V2*P' = Q*(C - P)
conditions:
  - A(0) = dose
  - C(0) = 0
  - P(0) = 0
