description: Ethier and Steinman's three-dimensional flow, with a = d = 1.
domain: {x: [-1, 1], y: [-1, 1], z: [-1, 1], t: [0, 1]}
unknowns: u, v, w, p
definitions:
  U: -(exp(x)*sin(y + z) + exp(z)*cos(x + y))*exp(-t)
  V: -(exp(y)*sin(z + x) + exp(x)*cos(y + z))*exp(-t)
  W: -(exp(z)*sin(x + y) + exp(y)*cos(z + x))*exp(-t)
  P: -(U^2 + V^2 + W^2)/2
equations:
  - u_t + u*u_x + v*u_y + w*u_z = -p_x + laplacian(u)
  - v_t + u*v_x + v*v_y + w*v_z = -p_y + laplacian(v)
  - w_t + u*w_x + v*w_y + w*w_z = -p_z + laplacian(w)
  - u_x + v_y + w_z = 0
conditions:
  - u = U on boundary
  - v = V on boundary
  - w = W on boundary
  - u = U on t = 0
  - v = V on t = 0
  - w = W on t = 0
  - p(0, 0, 0, t) = P
exact: {u: U, v: V, w: W, p: P}
