# The known values are at the end of time, so the solve runs backwards. The payoff has a kink,
# which costs accuracy:  pinngen solve call_option.yaml --tolerance 1e-4
description: The Black-Scholes price of a European call.

domain:
  S: [0, S_max]              # price of the share
  t: [0, 1]                  # years

unknowns: V(S, t)

parameters:
  r: 0.05                    # interest rate
  sigma: 0.2                 # volatility
  K: 100                     # strike
  S_max: 4*K

equations: V_t + sigma^2*S^2*V_SS/2 + r*S*V_S = r*V

conditions:
  - V(S, 1) = max(S - K, 0)
  - V(0, t) = 0
  - V(S_max, t) = S_max - K*exp(-r*(1 - t))

outputs:
  hedge: V_S                 # shares to hold per option
