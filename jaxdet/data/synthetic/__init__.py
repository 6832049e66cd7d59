"""Simulated labelled scenes, so that a recipe runs with no download."""

from jaxdet.data.synthetic.airliners import AirlinerConfig, simulate_airliners
from jaxdet.data.synthetic.approaches import ApproachConfig, simulate_approaches
from jaxdet.data.synthetic.aprons import ApronConfig, simulate_aprons
from jaxdet.data.synthetic.crossings import VideoFrame, crossing_airliners
from jaxdet.data.synthetic.debris import DebrisConfig, simulate_debris
from jaxdet.data.synthetic.vehicles import VehicleConfig, simulate_vehicles

__all__ = [
    "AirlinerConfig",
    "ApproachConfig",
    "ApronConfig",
    "DebrisConfig",
    "VehicleConfig",
    "VideoFrame",
    "crossing_airliners",
    "simulate_airliners",
    "simulate_approaches",
    "simulate_aprons",
    "simulate_debris",
    "simulate_vehicles",
]
