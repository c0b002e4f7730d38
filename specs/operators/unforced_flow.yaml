description: Decaying flow in vorticity form, from which the Reynolds number is read.
domain:
  x: [0, 1]
  y: [0, 1]
  t: [0, 3]
periodic: [x, y]
unknowns: w, psi
parameters:
  nu: 0.8/Re
definitions:
  u: psi_y
  v: -psi_x
equations:
  - w_t + u*w_x + v*w_y = nu*laplacian(w)
  - -laplacian(psi) = w
conditions:
  - w(x, y, 0) = w0
operator:
  infer: Re
  sample:
    Re: [80, 8000]
  random:
    w0: {length: 0.2, amplitude: 2}
  observe: w                   # psi follows from the second equation
  grid: {x: 64, y: 64, t: 64}
  training: {frames: 3}
