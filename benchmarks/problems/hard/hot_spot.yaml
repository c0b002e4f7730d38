description: A narrow source on a plate, beside a broad one.
domain: {x: [0, 1], y: [0, 1]}
unknowns: u(x, y)
parameters: {a: 0.37, b: 0.58, width: 0.005}
definitions:
  square: (x - a)^2 + (y - b)^2
equations: -laplacian(u) = 4 + 4*exp(-square/width^2)/width^2
conditions: u = -square - log(square) on boundary
