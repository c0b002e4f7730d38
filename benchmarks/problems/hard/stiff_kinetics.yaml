description: Three reactions whose rates span nine decades.
domain: {t: [0, 100000]}
unknowns: a(t), b(t), c(t)
equations:
  - a' = -0.04*a + 1e4*b*c
  - b' = 0.04*a - 1e4*b*c - 3e7*b^2
  - c' = 3e7*b^2
conditions: [a(0) = 1, b(0) = 0, c(0) = 0]
