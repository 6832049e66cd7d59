import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from jaxdet.data.images import as_rgb, find_images, image_size, read_image, to_8_bit, write_image
from jaxdet.errors import JaxdetError

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("RGB", "L", "P", "1", "RGBA", "LA") for suffix in (".png", ".tif")]
    + [("RGB", ".bmp"), ("P", ".bmp"), ("RGB", ".jpg"), ("L", ".jpg"), ("CMYK", ".jpg"), ("RGBA", ".webp")],
)
def test_every_mode_reads_as_a_viewer_shows_it(tmp_path, mode, suffix):
    path = tmp_path / f"滑走路 é{suffix}"
    Image.fromarray(RGB).convert(mode).save(path)
    with Image.open(path) as shown:
        np.testing.assert_allclose(read_image(path), np.asarray(shown.convert("RGB"), int), atol=2)
    assert read_image(path).dtype == np.uint8
    assert image_size(path) == (24, 40)


def test_alpha_is_dropped(tmp_path):
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, suffix, orientation):
    image = Image.fromarray(RGB)
    image.save(tmp_path / f"plain{suffix}")
    exif = Image.Exif()
    exif[274] = orientation
    image.save(tmp_path / f"turned{suffix}", exif=exif)
    stored = Image.fromarray(read_image(tmp_path / f"plain{suffix}"))
    stored.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored))
    np.testing.assert_array_equal(read_image(tmp_path / f"turned{suffix}"), expected)
    assert image_size(tmp_path / f"turned{suffix}") == expected.shape[:2]


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_16_bits_survive(tmp_path, suffix):
    deep, path = RGB.astype(np.uint16) * 16 + 3, tmp_path / f"a{suffix}"
    write_image(path, deep)
    np.testing.assert_array_equal(read_image(path), deep, strict=True)
    Image.fromarray(deep[..., 0]).save(path)
    np.testing.assert_array_equal(read_image(path), deep[..., [0, 0, 0]], strict=True)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")  # pytest resets the package's own filter
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_truncated_file_is_one_quiet_error(tmp_path, capfd, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(JaxdetError, match=path.name):
        read_image(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("read", [read_image, image_size])
@pytest.mark.parametrize("name", ["missing.png", "text.png", "folder.png"])
def test_what_is_not_an_image(tmp_path, read, name):
    (tmp_path / "text.png").write_text("<html>")
    (tmp_path / "folder.png").mkdir()
    with pytest.raises(JaxdetError, match=name):
        read(tmp_path / name)


def test_a_png_with_a_bad_colour_profile_reads_quietly(tmp_path, capfd):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=b"not a profile")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), RGB)
    assert capfd.readouterr().err == ""


def test_float_pixels_are_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "a.tif"), np.ones((4, 4), np.float32))
    with pytest.raises(JaxdetError, match="float32"):
        read_image(tmp_path / "a.tif")


def tiff(path, pixels, changes):
    """One strip, with tags as given. Each band's own plane is a strip too."""
    height, width, bands = pixels.shape
    strips = [pixels[..., band].tobytes() for band in range(bands)] if changes.get(284) == 2 else [pixels.tobytes()]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: width, 257: height, 258: (8 * pixels.itemsize,) * bands, 262: 2, 277: bands, 278: height})
    tags.update({273: tuple(i * len(strips[0]) for i in range(len(strips))), 279: tuple(map(len, strips))} | changes)
    with path.open("wb") as file:
        tags.save(file)
        file.write(b"".join(strips))
    return path


@pytest.mark.parametrize("big", [False, True])
def test_a_fourth_band_does_not_darken_a_tiff(tmp_path, big):
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(tmp_path / "a.tif", big_tiff=big)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize(
    ("bands", "tags", "cause"),
    [(3, {284: 2}, "separate planes"), (3, {262: 1}, "as grey"), (4, {262: 1}, "as grey"), (8, {262: 1}, "8 bands;")],
)
def test_a_tiff_that_would_be_misread_is_refused(tmp_path, bands, tags, cause):
    deep = RGB.astype(np.uint16) * 16
    np.testing.assert_array_equal(read_image(tiff(tmp_path / "plain.tif", deep, {})), deep)
    for read in image_size, read_image:
        with pytest.raises(JaxdetError, match=cause):
            read(tiff(tmp_path / "a.tif", np.resize(deep, (24, 40, bands)), tags))


def test_pixel_limit(tmp_path):
    def header_only(side):
        header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
        (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b""))
        return tmp_path / "a.png"

    assert image_size(header_only(20_000)) == (20_000, 20_000)
    with pytest.raises(JaxdetError, match="limit"):
        read_image(header_only(30_000))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("suffix", "options"), [(".jpg", {}), (".jpg", {"progressive": True}), (".tif", {}), (".tif", {"big_tiff": True})]
)
def test_pillows_own_pixel_limit_does_not_apply(tmp_path, monkeypatch, suffix, options):
    Image.fromarray(RGB).save(tmp_path / f"a{suffix}", **options)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert image_size(tmp_path / f"a{suffix}") == read_image(tmp_path / f"a{suffix}").shape[:2] == (24, 40)


def test_a_jpegs_size_is_not_that_of_a_thumbnail_inside_it(tmp_path):
    whole, thumbnail = (cv2.imencode(".jpg", image)[1].tobytes() for image in (RGB, RGB[:8, :8]))
    padded = b"\xff\xff\xe1" + struct.pack(">H", 8 + len(thumbnail)) + b"Exif\0\0" + thumbnail
    (tmp_path / "a.jpg").write_bytes(whole[:2] + padded + whole[2:])
    assert image_size(tmp_path / "a.jpg") == read_image(tmp_path / "a.jpg").shape[:2] == (24, 40)


def test_find_images(tmp_path):
    for name in ["b.JPG", "a.png", "._a.png", ".cache/c.png", "sub/c.TIFF", "Thumbs.db", "a.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / name for name in ["a.png", "b.JPG", "sub/c.TIFF"]]
    with pytest.raises(JaxdetError, match="absent"):
        find_images(tmp_path / "absent")


def test_as_rgb():
    assert as_rgb(RGB) is RGB
    np.testing.assert_array_equal(as_rgb(np.dstack([RGB, RGB[..., 0]])[::-1]), RGB[::-1])
    np.testing.assert_array_equal(as_rgb(RGB[..., :1]), RGB[..., [0, 0, 0]])
    assert as_rgb(RGB[..., 0].astype(np.uint16)).dtype == np.uint16


@pytest.mark.parametrize("bad", [RGB / 255, RGB[:0], RGB[None], RGB[..., :2], RGB[0, 0], RGB.T, None, "a.jpg", [[1]]])
def test_as_rgb_refuses(bad):
    with pytest.raises(JaxdetError):
        as_rgb(bad)


def test_12_bit_contrast_survives_dead_and_hot_pixels():
    image = np.tile(np.linspace(2000, 2400, 256).astype(np.uint16)[None, :, None], (64, 1, 3))
    image[0, 0], image[4, 4] = 0, 65535
    stretched = to_8_bit(image)
    assert stretched.dtype == np.uint8
    assert np.ptp(stretched[1]) > 160
    assert (stretched[0, 0, 0], stretched[4, 4, 0]) == (0, 255)


def test_to_8_bit_of_flat_and_8_bit_images():
    assert to_8_bit(RGB) is RGB
    assert not to_8_bit(np.full((1, 1, 3), 900, np.uint16)).any()


def test_write_image(tmp_path):
    write_image(tmp_path / "é.PNG", RGB)
    np.testing.assert_array_equal(read_image(tmp_path / "é.PNG"), RGB)
    write_image(tmp_path / "a.jpg", RGB.astype(np.uint16) * 16)
    assert read_image(tmp_path / "a.jpg").mean() == pytest.approx(127, abs=10)
    for name in ("a.xyz", "absent/a.png"):
        with pytest.raises(JaxdetError, match=name):
            write_image(tmp_path / name, RGB)
