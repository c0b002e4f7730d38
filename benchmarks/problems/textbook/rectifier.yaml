description: A diode charging a smoothing capacitor over five mains cycles, in SI units.
domain: {t: [0, 0.1]}
unknowns: v(t)
parameters: {V0: 5, f: 50, R: 1000, C: 1.0e-4, Is: 1.0e-12, VT: 0.02585}
equations: C*v' = Is*(exp((V0*sin(2*pi*f*t) - v)/VT) - 1) - v/R
conditions: v(0) = 0
