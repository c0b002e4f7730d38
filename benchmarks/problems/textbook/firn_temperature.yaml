description: Five years of the seasonal temperature wave in sinking firn, in SI units.
domain: {z: [0, 20], t: [0, 1.578e+8]}
unknowns: T(z, t)
parameters: {kappa: 8.0e-7, w: 1.0e-8, T0: 243, swing: 15, omega: 1.991e-7}
equations: T_t + w*T_z = kappa*T_zz
conditions:
  - T(z, 0) = T0
  - T(0, t) = T0 + swing*sin(omega*t)
  - T(20, t) = T0
