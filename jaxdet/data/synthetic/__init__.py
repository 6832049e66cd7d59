"""Simulated labelled scenes, so that a recipe runs with no download."""

from jaxdet.data.synthetic.approaches import ApproachConfig, simulate_approaches

__all__ = ["ApproachConfig", "simulate_approaches"]
