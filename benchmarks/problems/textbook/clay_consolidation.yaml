description: Excess pore pressure in a loaded clay layer that drains at the top, in SI units.
domain: {z: [0, 5], t: [0, 3.0e+8]}
unknowns: u(z, t)
parameters: {cv: 6.0e-8, load: 1.0e+5}
equations: u_t = cv*u_zz
conditions:
  - u(z, 0) = load
  - u(0, t) = 0
  - u_z(5, t) = 0
