"""One colour-blind-safe palette for layers, docks and figures."""

import colorsys

# Okabe and Ito's colours, without their black, ordered so that the first two differ most.
CATEGORIES = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00")
MISSING = "#8C8C8C"
SELECTED = "#FF2D95"
DECISION = "#FF6B35"
SEQUENTIAL = "viridis"
DIVERGING = "coolwarm"
GOLDEN_RATIO = 0.6180339887


def get_category_colour(index: int) -> str:
    """Return the hex colour of the category `index`, or `MISSING` if `index` is negative."""
    if index < 0:
        return MISSING
    if index < len(CATEGORIES):
        return CATEGORIES[index]
    rgb = colorsys.hls_to_rgb(index * GOLDEN_RATIO % 1, (0.42, 0.56, 0.7)[index % 3], 0.7)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in rgb)
