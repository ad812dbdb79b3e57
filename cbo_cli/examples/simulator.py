"""The fermenter of system.toml as a function, for `cbo optimize --simulator simulator.py:ferment`."""

import math
import random


def ferment(knobs: dict[str, float]) -> dict[str, float]:
    """One batch. A knob that is not in `knobs` takes its everyday value."""
    temperature = knobs.get("temperature", random.gauss(35, 1.5))
    feed = knobs.get("feed", random.uniform(2, 6))
    stirring = knobs.get("stirring", random.gauss(200 + 60 * feed, 30))
    biomass = random.gauss(40 * feed / (3 + feed) - 0.25 * feed**2, 1)
    titre = random.gauss(0.3 * biomass + 4 * math.exp(-(((temperature - 31.5) / 3.5) ** 2)), 0.3)
    return {
        "temperature": temperature,
        "feed": feed,
        "stirring": stirring,
        "biomass": biomass,
        "titre": titre,
        "viscosity": random.gauss(1 + 0.5 * titre, 0.25),
    }
