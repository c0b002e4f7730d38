"""Solutions of the specs in textbook/ and hard/, found without pinngen.

Each function bears its spec's name. It takes the spec's parameters and one array per coordinate,
which broadcast to a grid, and returns the unknowns in their declared order.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from types import SimpleNamespace as Constants
from typing import Any

import numpy as np
from numpy import cos, exp, pi, sin, sqrt
from scipy import special
from scipy.integrate import solve_bvp, solve_ivp
from scipy.optimize import brentq, newton

Array = Any
WITHOUT_SOLUTION = {"runaway_slab", "blow_up", "at_resonance"}


def integrate(
    slope: Callable[..., Any], start: Sequence[float], t: Array, method: str = "DOP853"
) -> Array:
    """An initial-value problem from zero, with `slope(t, *state)`."""
    found = solve_ivp(
        lambda t, y: slope(t, *y), (0, t[-1]), start, method, t, rtol=3e-14, atol=1e-18
    )
    if not found.success:
        raise RuntimeError(found.message)
    return found.y


def cooling_slab(x: Array, t: Array) -> Array:
    """Diffusion from 1 in the unit interval whose ends are held at 0, by images."""
    width = 2 * sqrt(t)
    return 1 - sum(
        (-1) ** n * (special.erfc((n + x) / width) + special.erfc((n + 1 - x) / width))
        for n in range(12)
    )


def regional_groundwater(p: Constants, x: Array, z: Array) -> Array:
    # The cosine series' slow part, that of an infinitely deep basin, sums to dilogarithms.
    length = 6000
    x, z, top = pi * x / length, pi * z / length, pi * p.depth / length
    w = exp(z - top + 1j * x)
    series = (special.spence(1 - w) - special.spence(1 + w)).real / 2
    for m in range(1, 60, 2):
        series += cos(m * x) * (np.cosh(m * z) / np.cosh(m * top) - exp(m * (z - top))) / m**2
    return [p.depth + p.slope * length * (1 / 2 - 4 / pi**2 * series)]


def oral_dose(p: Constants, t: Array) -> Array:
    def slope(t: float, gut: float, blood: float, tissue: float) -> Array:
        exchange, cleared = p.Q * (blood - tissue), p.Vmax * blood / (p.Km + blood)
        return -p.ka * gut, (p.ka * gut - exchange - cleared) / p.V1, exchange / p.V2

    return integrate(slope, [p.dose, 0, 0], t)


def squid_axon(p: Constants, t: Array) -> Array:
    def slope(t: float, v: float, m: float, h: float, n: float) -> Array:
        ionic = p.gNa * m**3 * h * (v - p.ENa) + p.gK * n**4 * (v - p.EK) + p.gL * (v - p.EL)
        return (
            (p.Iext - ionic) / p.Cm,
            (1 - m) / special.exprel(-(v + 40) / 10) - 4 * exp(-(v + 65) / 18) * m,
            0.07 * exp(-(v + 65) / 20) * (1 - h) - h * special.expit((v + 35) / 10),
            0.1 * (1 - n) / special.exprel(-(v + 55) / 10) - 0.125 * exp(-(v + 65) / 80) * n,
        )

    return integrate(slope, [-65, 0.053, 0.596, 0.318], t)


def rectifier(p: Constants, t: Array) -> Array:
    def slope(t: float, v: float) -> Array:
        bias = (p.V0 * sin(2 * pi * p.f * t) - v) / p.VT
        return [(p.Is * np.expm1(min(bias, 100)) - v / p.R) / p.C]  # trial steps overshoot

    return integrate(slope, [0], t, "LSODA")


def polytropic_star(p: Constants, r: Array) -> Array:
    def slope(s: float, theta: float, rise: float) -> Array:
        return rise, -(theta**3) - 2 * rise / s if s else -1 / 3

    unit = sqrt(p.K / (pi * p.G)) / p.rho_c ** (1 / 3)
    theta, rise = integrate(slope, [1, 0], r / unit)
    return p.rho_c * theta**3, -4 * pi * p.rho_c * unit * r**2 * rise


def pn_junction(p: Constants, x: Array) -> Array:
    # The potential is odd, so one half suffices.
    length, level = 1e-6, np.arcsinh(p.N / (2 * p.ni))
    rate = length * sqrt(p.q * p.N / (p.eps * p.VT))
    mesh = np.linspace(0, 1, 2000)
    half = solve_bvp(
        lambda s, y: rate * np.array([y[1], 2 * p.ni / p.N * np.sinh(y[0]) - 1]),
        lambda left, right: [left[0], right[0] - level],
        mesh,
        [level * np.tanh(8 * mesh), 0 * mesh],
        tol=1e-9,
        max_nodes=100_000,
    )
    if not half.success:
        raise RuntimeError(half.message)
    return [np.sign(x) * p.VT * half.sol(abs(x) / length)[0]]


def clay_consolidation(p: Constants, z: Array, t: Array) -> Array:
    return [p.load * cooling_slab(z / 10, p.cv * t / 10**2)]


def thermal_ignition(p: Constants, t: Array) -> Array:
    def slope(t: float, temperature: float, fuel: float) -> Array:
        rate = p.A * fuel * exp(-p.Ta / temperature)
        return p.rise * rate - (temperature - p.T0) / p.tau, -rate

    return integrate(slope, [p.T0, 1], t, "Radau")  # LSODA is off by 6e-11


def firn_temperature(p: Constants, z: Array, t: Array) -> Array:
    # Without its factor exp(drift z), this is a periodic wave plus decaying sine modes.
    depth, drift = 20, p.w / (2 * p.kappa)
    root = sqrt(drift**2 + 1j * p.omega / p.kappa)
    wave = (np.sinh(root * (depth - z)) / np.sinh(root * depth) * exp(1j * p.omega * t)).imag
    k = pi / depth * np.arange(1, 20_000)
    amplitudes = -(2 / depth * k / (k**2 + root**2)).imag
    modes = (amplitudes * sin(k * z)) @ exp(-p.kappa * (k**2 + drift**2)[:, None] * t)
    return [p.T0 + p.swing * exp(drift * z) * (wave + modes)]


def catalyst_pellet(p: Constants, r: Array) -> Array:
    radius = 0.003
    thiele, biot = radius * sqrt(p.k * p.bulk / p.D), p.km * radius / p.D

    def slope(s: float, c: float, rise: float) -> Array:
        return rise, (thiele * c) ** 2 - 2 * rise / s if s else (thiele * c) ** 2 / 3

    def imbalance(centre: float) -> float:
        c, rise = integrate(slope, [centre, 0], [1.0])[:, 0]
        return rise - biot * (1 - c)

    centre = brentq(imbalance, 0, 14 / thiele**2, xtol=1e-17)  # a little more would blow up
    return [p.bulk * integrate(slope, [centre, 0], r / radius)[0]]


def stiff_kinetics(p: Constants, t: Array) -> Array:
    def slope(t: float, a: float, b: float, c: float) -> Array:
        return -0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2

    return integrate(slope, [1, 0, 0], t, "LSODA")


def relaxation_oscillator(p: Constants, t: Array) -> Array:
    return integrate(lambda t, y, v: (v, p.mu * (1 - y**2) * v - y), [2, 0], t)[:1]


def chaos(p: Constants, t: Array) -> Array:
    # Taylor series in 28 digits, since this problem would magnify float64's rounding.
    state, now, path = [Decimal(-8), Decimal(7), Decimal(27)], Decimal(0), []
    for time in map(Decimal, t):
        x, y, z = ([value] for value in state)
        for n in range(24):
            xy, xz = (sum(x[i] * other[n - i] for i in range(n + 1)) for other in (y, z))
            x.append(10 * (y[n] - x[n]) / (n + 1))
            y.append((28 * x[n] - xz - y[n]) / (n + 1))
            z.append((xy - 8 * z[n] / 3) / (n + 1))
        state = [sum(c * (time - now) ** n for n, c in enumerate(terms)) for terms in (x, y, z)]
        now = time
        path.append(state)
    return np.array(path, dtype=float).T


def many_orbits(p: Constants, t: Array) -> Array:
    angle = newton(lambda a: a - p.e * sin(a) - t, t, lambda a: 1 - p.e * cos(a), tol=1e-12)
    return cos(angle) - p.e, sqrt(1 - p.e**2) * sin(angle)


def unstable_growth(p: Constants, t: Array) -> Array:
    return [sin(t)]


def delayed_growth(p: Constants, t: Array) -> Array:
    return [exp(30 * t * (t - 2))]


def short_pulse(p: Constants, t: Array) -> Array:
    arrived = special.erfc(p.width / 2 - (t - p.at) / p.width) / 2
    return [exp(-t) * (1 + exp(p.at + p.width**2 / 4) * arrived)]


def kinked_forcing(p: Constants, t: Array) -> Array:
    kinks = sum((t > n * pi) * exp(n * pi - t) for n in range(1, 4))
    return [np.sign(sin(t)) * (sin(t) - cos(t)) / 2 + exp(-t) / 2 + kinks]


def emptying_tank(p: Constants, t: Array) -> Array:
    return [np.maximum(1 - t / 2, 0) ** 2]


def interior_layer(p: Constants, x: Array) -> Array:
    return [special.erf((x - p.at) / sqrt(2 * p.eps))]


def two_layers(p: Constants, x: Array) -> Array:
    return [1.5 + special.erfi(x / sqrt(2 * p.eps)) / special.erfi(1 / sqrt(2 * p.eps)) / 2]


def near_resonance(p: Constants, x: Array) -> Array:
    # The spec's k is an exact decimal, and rounding it would cost six digits of sin(k).
    detuning = float(3 * Decimal("3.141592653589793238462643383") - Decimal(str(p.k)))
    return [sin(p.k * x) / sin(detuning)]


def narrow_source(p: Constants, x: Array) -> Array:
    s = (x - p.at) / p.width
    bend = p.width * (s * special.erf(s) + exp(-(s**2)) / sqrt(pi))
    return [(x * (1 - x) - bend + p.at * (1 - x) + (1 - p.at) * x) / 2]


def hot_spot(p: Constants, x: Array, y: Array) -> Array:
    square = (x - p.a) ** 2 + (y - p.b) ** 2
    return [-square - np.log(square) - special.exp1(square / p.width**2)]


def outflow_layers(p: Constants, x: Array, y: Array) -> Array:
    return [np.expm1((x - 1) / p.eps) * np.expm1((y - 1) / p.eps)]


def hot_lid(p: Constants, x: Array, y: Array) -> Array:
    def strip(distance: Array) -> Array:
        return 2 / pi * np.arctan2(sin(pi * x), np.sinh(pi * distance))

    return [sum(strip(n - y) - strip(n + y) for n in range(1, 15, 2))]


def half_insulated_face(p: Constants, x: Array, y: Array) -> Array:
    return [sqrt(x + 1j * y).real]


def plucked_string(p: Constants, x: Array, t: Array) -> Array:
    def shape(s: Array) -> Array:
        return np.interp(s, [-1, -0.3, 0.3, 1, 1.7, 2], [0, -1, 1, 0, -1, 0])

    return [(shape(x - t) + shape(x + t)) / 2]


def invading_front(p: Constants, x: Array, t: Array) -> Array:
    return [special.expit(5 * t / 6 - x / sqrt(6)) ** 2]


def shock(p: Constants, x: Array, t: Array) -> Array:
    return [np.where(t < 1, np.clip((1 - x) / (1 - t), 0, 1), x < (1 + t) / 2)]


def cooling_plate(p: Constants, x: Array, y: Array, t: Array) -> Array:
    return [cooling_slab(x, t) * cooling_slab(y, t)]


def spreading_puff(p: Constants, x: Array, y: Array, z: Array, t: Array) -> Array:
    return [exp(-(x**2 + y**2 + z**2) / (1 + 4 * t)) / (1 + 4 * t) ** 1.5]
