"""Render one frame of an airfield."""

import cv2
import numpy as np

from jaxdet.data.synthetic import countryside
from jaxdet.data.synthetic.airfield import Airfield, Materials, hangar_sites, pavement, random_materials
from jaxdet.data.synthetic.camera import HEIGHT_PX, SIZE_PX, WIDTH_PX, Camera
from jaxdet.data.synthetic.drawing import paint_quads, sketch_polygons
from jaxdet.data.synthetic.sensor import Look, capture, random_sensor
from jaxdet.data.synthetic.textures import TILE_PX, warp_texture

TEXEL_M = (1.2, 6.0)  # long down the view, which foreshortening shrinks some thirty times
HAZE_DEPTH_M = {"visible": (13_000, 35_000), "infrared": (18_000, 45_000)}  # leaves 1/e of the contrast
SKY_ABOVE_GRASS = {"visible": (0.2, 0.34), "infrared": (-0.2, 0.05)}
TREES_ABOVE_GRASS = {"visible": (-0.24, -0.14), "infrared": (-0.22, 0.15)}
CELL_PX = 4  # haze, and texture across the view, vary slowly enough to be interpolated


def render_airfield(airfield: Airfield, camera: Camera, look: Look, scenery_seed: int, frame: int) -> np.ndarray:
    """An RGB frame. The scenery is cheap enough to draw again from its seed, so nothing is kept between frames."""
    # Separate streams, so that the look cannot move anything.
    layout, appearance, noise = (np.random.default_rng([scenery_seed, stream]) for stream in (0, 1, 2 + frame))
    materials = random_materials(look, appearance)
    tree_tone = materials.grass + appearance.uniform(*TREES_ABOVE_GRASS[look])
    scene = _land(airfield, materials, tree_tone, camera, layout)
    paint_quads(scene, camera.project(airfield.outlines[:1]), np.array([materials.grass]))
    texture = _ground_texture(camera, layout)
    scene = cv2.scaleAdd(texture, appearance.uniform(0.008, 0.022), scene)
    quads, tones = pavement(airfield, materials, layout)
    paint_quads(scene, camera.project(quads), tones)
    paint_quads(scene, *countryside.buildings(hangar_sites(airfield, layout), camera, layout))
    scene = cv2.scaleAdd(texture, 0.01, scene)
    sky_tone = materials.grass + appearance.uniform(*SKY_ABOVE_GRASS[look])
    _add_haze(scene, camera, appearance.uniform(*HAZE_DEPTH_M[look]), sky_tone)
    return capture(scene, random_sensor(look, appearance), noise)


def _land(
    airfield: Airfield, materials: Materials, tree_tone: float, camera: Camera, rng: np.random.Generator
) -> np.ndarray:
    flat = [countryside.fields(airfield, materials, rng), countryside.roads(airfield, materials, rng)]
    layers = [
        *((camera.project(quads), tones) for quads, tones in flat),
        countryside.buildings(countryside.village_sites(airfield, rng), camera, rng),
        countryside.trees(airfield, tree_tone, camera, rng),
    ]
    return sketch_polygons(SIZE_PX, materials.grass, layers)


def _ground_texture(camera: Camera, rng: np.random.Generator) -> np.ndarray:
    x, y = rng.uniform(0, TILE_PX, 2) * TEXEL_M
    texel_to_pixel = camera.homography @ [[TEXEL_M[0], 0, x], [0, TEXEL_M[1], y], [0, 0, 1]]
    narrow = warp_texture(np.diag([1 / CELL_PX, 1, 1]) @ texel_to_pixel, (HEIGHT_PX, WIDTH_PX // CELL_PX))
    return cv2.resize(narrow, (WIDTH_PX, HEIGHT_PX))


def _add_haze(scene: np.ndarray, camera: Camera, haze_depth_m: float, sky_tone: float) -> None:
    x, y = (np.arange(CELL_PX / 2, stop, CELL_PX) for stop in (WIDTH_PX, HEIGHT_PX))
    transmission = np.exp(-np.minimum(camera.depth_m(x, y[:, None]) / haze_depth_m, 20).astype(np.float32))
    scene -= sky_tone
    scene *= cv2.resize(transmission, (WIDTH_PX, HEIGHT_PX))
    scene += sky_tone
