description: FitzHugh-Nagumo patterns, from which the offset k is read.
domain:
  x: [-1, 1]
  y: [-1, 1]
  t: [0, 5]
unknowns: u, v
equations:
  - u_t = Du*laplacian(u) + u - u^3 - k - v
  - v_t = Dv*laplacian(v) + u - v
conditions:
  - u(x, y, 0) = u0
  - v(x, y, 0) = v0
  - dn(u) = 0 on boundary
  - dn(v) = 0 on boundary
operator:
  infer: k                     # or Du; whatever else is sampled is read from the data
  sample:
    k: [0.005, 0.1]
    Du: [0.01, 0.5]
    Dv: [0.01, 0.5]
  random:
    u0: {kind: white}
    v0: {kind: white}
  grid: {x: 128, y: 128, t: 101}
  training: {frames: 3, skip: 2}
