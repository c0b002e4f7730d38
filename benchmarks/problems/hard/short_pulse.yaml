description: A pulse that lasts a ten-thousandth of the horizon.
domain: {t: [0, 10]}
unknowns: y(t)
parameters: {at: 3.7, width: 0.001}
equations: y' = -y + exp(-((t - at)/width)^2)/(width*sqrt(pi))
conditions: y(0) = 1
