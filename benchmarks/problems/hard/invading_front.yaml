description: A population front that runs into an unstable state.
domain: {x: [-20, 60], t: [0, 20]}
unknowns: u(x, t)
equations: u_t = u_xx + u*(1 - u)
conditions:
  - u = 1/(1 + exp(x/sqrt(6) - 5*t/6))^2 on t = 0 or x = -20 or x = 60
