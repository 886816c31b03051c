"""Simulation and re-estimation, the bootstrap and the visual predictive check, each as a study built from one model."""

from simest.procedures.bootstrapping import bootstrap
from simest.procedures.predicting import vpc
from simest.procedures.reestimating import sse

__all__ = ["bootstrap", "sse", "vpc"]
