description: A narrow source beside a broad one.
domain: {x: [0, 1]}
unknowns: u(x)
parameters: {at: 0.37, width: 0.0002}
equations: -u'' = 1 + exp(-((x - at)/width)^2)/(width*sqrt(pi))
conditions: [u(0) = 0, u(1) = 0]
