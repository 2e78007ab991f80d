"""How far apart colours look, to a reader who lacks one kind of cone too."""

import math

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "typical": [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
    "protanopia": [
        (0.152286, 1.052583, -0.204868),
        (0.114503, 0.786281, 0.099216),
        (-0.003882, -0.048116, 1.051998),
    ],
    "deuteranopia": [
        (0.367322, 0.860646, -0.227968),
        (0.280085, 0.672501, 0.047413),
        (-0.011820, 0.042940, 0.968881),
    ],
    "tritanopia": [
        (1.255528, -0.076749, -0.178779),
        (-0.078411, 0.930809, 0.147602),
        (0.004733, 0.691367, 0.303900),
    ],
}
TO_XYZ = [(0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505)]


def times(matrix, colour):
    return [max(sum(a * b for a, b in zip(row, colour, strict=True)), 0) for row in matrix]


def linear(colour):
    parts = [part / 255 for part in colour]
    return [it / 12.92 if it <= 0.04045 else ((it + 0.055) / 1.055) ** 2.4 for it in parts]


def lab(colour, vision):
    xyz = times(TO_XYZ, times(VISION[vision], linear(colour)))
    shares = [part / sum(row) for part, row in zip(xyz, TO_XYZ, strict=True)]
    x, y, z = (it ** (1 / 3) if it > 0.008856 else 7.787 * it + 16 / 116 for it in shares)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def distance(one, other, vision):
    """CIE76. About 2 can just be seen."""
    return math.dist(lab(one, vision), lab(other, vision))


def contrast(one, other):
    """As WCAG has it."""
    dark, light = sorted(times(TO_XYZ, linear(it))[1] + 0.05 for it in (one, other))
    return light / dark
