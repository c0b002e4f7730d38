description: Flow through two kinds of rock, whose map is read from the pressure.
domain:
  x: [0, 1]
  y: [0, 1]
unknowns: u
equations:
  - -div(a*grad(u)) = 1
conditions:
  - u = 0 on boundary
operator:
  infer: a
  sample:
    a.length: [0.1, 0.4]       # the splits differ in the size of their patches
  random:
    a: {levels: [3, 12]}
  grid: {x: 241, y: 241}
  simulate: {trajectories: 16}
  training: {encoder: resnet}
