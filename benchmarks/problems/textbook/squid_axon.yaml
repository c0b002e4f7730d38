description: A train of action potentials in the squid axon, in mV, ms and µA/cm².
domain: {t: [0, 50]}
unknowns: V(t), m(t), h(t), n(t)
parameters: {Cm: 1, gNa: 120, gK: 36, gL: 0.3, ENa: 50, EK: -77, EL: -54.4, Iext: 10}
equations:
  - Cm*V' = Iext - gNa*m^3*h*(V - ENa) - gK*n^4*(V - EK) - gL*(V - EL)
  - m' = 0.1*(V + 40)/(1 - exp(-(V + 40)/10))*(1 - m) - 4*exp(-(V + 65)/18)*m
  - h' = 0.07*exp(-(V + 65)/20)*(1 - h) - h/(1 + exp(-(V + 35)/10))
  - n' = 0.01*(V + 55)/(1 - exp(-(V + 55)/10))*(1 - n) - 0.125*exp(-(V + 65)/80)*n
conditions:
  - V(0) = -65
  - m(0) = 0.053
  - h(0) = 0.596
  - n(0) = 0.318
