"""Fourier modes in a periodic box, marched in time by an exponential integrator."""
