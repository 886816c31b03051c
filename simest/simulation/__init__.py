"""Drawing datasets from a model."""

from simest.simulation.drawing import Draw, draw

__all__ = ["Draw", "draw"]
