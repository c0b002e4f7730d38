description: A culture's growth rate, capacity and inoculum, from counts whose noise is unknown.
domain: {t: [0, 18]}
unknowns: N(t)
parameters:
  rate: {guess: 1, min: 0}
  capacity: {guess: 1000, min: 0}
  inoculum: {guess: 1, min: 0}
equations: N' = rate*N*(1 - N/capacity)
conditions: N(0) = inoculum
data: {file: measured.csv}
