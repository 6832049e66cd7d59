"""Objects drawn on a picture."""

import colorsys
import functools
from collections.abc import Sequence
from importlib import resources

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxdet.geometry import Objects
from jaxdet.infer.masks import Masks

Colour = tuple[int, int, int]
SUBPIXEL_BITS = 8
_MOST_CAPTIONS = 300
_TINT = 0.3
_MAX_SCALE = 2400  # a larger picture is looked at in parts, so its lines and letters grow no further


def class_colour(index: int) -> Colour:
    """A bright RGB colour, never cyan, which is left for labels. Steps of the golden ratio keep the hues apart."""
    hue = 0.58 + 0.84 * ((0.63 + 0.381966 * index) % 1)
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, 0.8, 255)
    return round(red), round(green), round(blue)


def draw(
    image: np.ndarray,
    objects: Objects,
    class_names: Sequence[str],
    *,
    colour: Colour | None = None,
    captions: bool = True,
    titles: Sequence[str] | None = None,
) -> np.ndarray:
    """A copy of an 8-bit RGB image with the objects' masks, or else their quads, or else their boxes.

    They are outlined in `colour`, or else in one for each class, which also tints a mask.
    A caption is an object's score after its class name, or after its entry in `titles`. Of a crowd, the best have one.
    """
    canvas = np.array(image, order="C")
    size = np.array(canvas.shape[1::-1])
    scale = min(float(np.sqrt(size.prod())), _MAX_SCALE)
    thickness = max(1, round(scale / 600))
    corners = outlines(objects)
    extents = np.concatenate([corners.min(1), corners.max(1)], -1).clip(0, np.tile(size, 2))
    in_view = (extents[:, :2] < size).all(1) & (extents[:, 2:] > 0).all(1) & np.isfinite(corners).all((1, 2))
    scores, classes = np.asarray(objects.scores), np.asarray(objects.classes)
    shown = np.flatnonzero(in_view & np.asarray(objects.valid))
    shown = shown[np.argsort(scores[shown], kind="stable")]  # the best is drawn last, on top
    colours = [colour or class_colour(index) for index in classes[shown].tolist()]

    for row, ink in zip(shown, colours, strict=True):
        if objects.patches is not None and _draw_mask(
            canvas, objects.take(slice(row, row + 1)), ink, thickness, colour is None
        ):
            continue
        edges = _clipped_edges(corners[row], -2 * thickness, size + 2 * thickness)
        # OpenCV puts whole coordinates at the centres of pixels.
        points = np.round((edges - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(canvas, list(points), False, ink, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    if captions:
        shown, colours = shown[-_MOST_CAPTIONS:], colours[-_MOST_CAPTIONS:]
        occupied = extents[shown] + (thickness + 1) * np.array([-1, -1, 1, 1])
        for index, (row, ink) in enumerate(zip(shown, colours, strict=True)):
            title = class_names[classes[row]] if titles is None else titles[int(row)]
            tag = caption(f"{title} {scores[row]:.2f}", ink, max(12, round(scale / 60)))
            tag = tag[: size[1], : size[0]]
            x0, y0, x1, y1 = place = _free_place(np.array(tag.shape[1::-1]), occupied[index], occupied, size)
            canvas[y0:y1, x0:x1] = tag
            occupied = np.vstack([occupied, place])
    return canvas


def outlines(objects: Objects) -> np.ndarray:
    """[N, 4, 2]: the quads, or else the corners of the boxes."""
    if objects.quads is not None:
        return np.asarray(objects.quads, np.float64)
    return np.asarray(objects.boxes, np.float64)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def _draw_mask(canvas: np.ndarray, one: Objects, ink: Colour, thickness: int, tinted: bool) -> bool:
    """Whether the object's mask has a pixel to draw."""
    size, box = canvas.shape[1::-1], np.asarray(one.boxes)[0]
    left, top, right, bottom = np.append(np.floor(box[:2]), np.ceil(box[2:])).clip(0, 2 * size).astype(int).tolist()
    if right <= left or bottom <= top:
        return False
    part = canvas[top:bottom, left:right]
    mask = Masks(one.patches, one.boxes - np.array([[left, top] * 2]), part.shape[:2])[0]
    if tinted:
        part[mask] = np.round((1 - _TINT) * part[mask] + _TINT * np.array([ink]))
    bitmap = np.ascontiguousarray(mask, np.uint8)
    contours, _ = cv2.findContours(bitmap, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    cv2.polylines(canvas, contours, True, ink, thickness)
    return bool(contours)


def _clipped_edges(corners: np.ndarray, low: float, high: np.ndarray) -> np.ndarray:
    """[edges, 2, 2]: the parts of an outline between two bounds. Far-off ends would overflow OpenCV's fixed point."""
    edges = np.stack([corners, np.roll(corners, -1, 0)], 1)
    for axis in (0, 1):
        edges = edges[(edges[..., axis].max(1) >= low) & (edges[..., axis].min(1) <= high[axis])]
        along, across = edges[..., axis], edges[..., 1 - axis]
        run, clipped = np.diff(along), along.clip(low, high[axis])
        across += (clipped - along) * np.diff(across) / np.where(run == 0, 1, run)
        along[:] = clipped
    return edges.clip(low, high)


def _free_place(tag_size: np.ndarray, extent: np.ndarray, occupied: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The box in the picture, beside `extent`, that hides the smallest shares of the `occupied` boxes."""
    (x0, y0, x1, y1), (width, height) = extent, tag_size
    centred = (x0 + x1 - width) / 2
    starts = np.array([[centred, y0 - height], [centred, y1], [x1, y0], [x0 - width, y0]]).clip(0, size - tag_size)
    shared = np.minimum(starts[:, None] + tag_size, occupied[:, 2:]) - np.maximum(starts[:, None], occupied[:, :2])
    hidden = shared.clip(0).prod(-1) / (occupied[:, 2:] - occupied[:, :2]).prod(-1)
    start = starts[hidden.sum(1).round(3).argmin()].round().astype(int)
    return np.concatenate([start, start + tag_size])


@functools.lru_cache(maxsize=1024)
def caption(text: str, colour: Colour, font_size: int) -> np.ndarray:
    text, font = " ".join(text.split()), _font(font_size)
    tag = Image.new("RGB", (round(font.getlength(text)) + font_size // 2, round(1.3 * font_size)), colour)
    ink = "black" if np.dot(colour, (0.3, 0.59, 0.11)) > 110 else "white"
    ImageDraw.Draw(tag).text((font_size // 4, font_size), text, ink, font, "ls")
    return np.asarray(tag)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # The fonts that come with Pillow and with OpenCV 4 have little beyond ASCII.
    return ImageFont.truetype(str(resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)
