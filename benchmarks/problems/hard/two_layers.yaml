description: Layers at both ends, and a level between them that is exponentially ill-conditioned.
domain: {x: [-1, 1]}
unknowns: u(x)
parameters: {eps: 0.02}
equations: eps*u'' = x*u'
conditions: [u(-1) = 1, u(1) = 2]
