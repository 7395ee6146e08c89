"""Writes the simulated raw files of the examples `hospitals` and `weather`."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

SCENARIOS = Path(__file__).parent.parent / "scenarios"


def write(path, lines):
    (SCENARIOS / path).parent.mkdir(exist_ok=True)
    (SCENARIOS / path).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def line(rng, values, gap, share):
    return ",".join(gap if rng.random() < share else f"{value:g}" for value in values)


def hospitals(rng):
    """Severity is from 0 to 4. Older patients go to the sites where disease is commoner anyway."""
    for name, patients, level in [
        ("east", 160, -0.8),
        ("north", 200, 0),
        ("south", 130, 0.4),
        ("west", 90, 1.2),
    ]:
        age, sex = rng.normal(54 + 5 * level, 8, patients).round(), rng.integers(0, 2, patients)
        pain, ecg = rng.integers(1, 5, patients), rng.integers(0, 3, patients)
        rate, depression = (
            rng.normal(140, 22, patients).round(),
            rng.exponential(1, patients).round(1),
        )
        eta = level - 1.4 + 0.02 * (age - 54) + sex + np.array([0, -0.5, -0.2, 1.3])[pain - 1]
        eta += 0.15 * ecg - 0.015 * (rate - 140) + 0.6 * depression
        severity = (rng.logistic(size=patients) < eta) * rng.integers(1, 5, patients)
        rows = np.column_stack([age, sex, pain, ecg, rate, depression, severity])
        write(f"hospitals/{name}.data", (line(rng, row, "?", 0.01) for row in rows))


def weather(rng):
    """Three weeks of hours. Wind warms the coast and cools the hill, so the stations differ."""
    for name, by_wind in [("coast", 0.06), ("hill", -0.06), ("town", 0), ("valley", -0.02)]:
        lines, kelvin, wind = ["date,t,humidity,wind,"], 280.0, 5.0
        for hour in range(21 * 24):
            wind = abs(5 + 0.8 * (wind - 5) + rng.normal(0, 1.5))
            humidity = round(80 + 10 * np.cos(hour * np.pi / 12) + rng.normal(0, 3))
            kelvin = 280 + 0.85 * (kelvin - 280) - 0.04 * (humidity - 80) + by_wind * (wind - 5)
            kelvin += rng.normal(0, 0.25)
            date = datetime(2024, 1, 1) + timedelta(hours=hour)
            if rng.random() > 0.02:
                values = line(rng, [round(kelvin, 2), humidity, round(wind, 1)], "mq", 0.01)
                lines.append(f"{date:%Y%m%d%H%M},{values},")
        write(f"weather/{name}.txt", [*lines, "EOF"])


if __name__ == "__main__":
    hospitals(np.random.default_rng(1))
    weather(np.random.default_rng(2))
