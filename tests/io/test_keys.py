import io
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.io.keys import find_keys, has_aspect

RANDOM = np.random.default_rng(0)
PICTURE = RANDOM.integers(0, 256, (18, 32, 4), np.uint8)
DEEP = RANDOM.integers(0, 65536, (18, 32, 4), np.uint16)
# Most of a linear picture's codes are spent on highlights, so its shadows show whether low bits are kept.
DARK = (65535 * RANDOM.random((18, 32, 3)) ** 4).astype(np.uint16)


def png16(samples, **chunks):
    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    data = b"\x89PNG\r\n\x1a\n"
    for name, body in {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}.items():
        tagged = name.encode() + body
        data += struct.pack(">I", len(body)) + tagged + struct.pack(">I", zlib.crc32(tagged))
    return data


def tiff16(samples, order="<", orientation=1, alpha_kind=2):
    height, width, channels = samples.shape
    pixels = samples.astype(order + "u2").tobytes()
    tags = {256: width, 257: height, 258: 8, 259: 1, 262: 2, 273: 16, 274: orientation, 277: channels, 278: height}
    tags |= {279: len(pixels)} | ({338: alpha_kind} if channels == 4 else {})
    entries = [
        struct.pack(order + "HHII", tag, 3, channels, value)
        if tag == 258
        else struct.pack(order + "HHIHH", tag, 3, 1, value, 0)
        for tag, value in tags.items()
    ]
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI4H", 42, 16 + len(pixels), 16, 16, 16, 16)
    return header + pixels + struct.pack(order + "H", len(tags)) + b"".join(entries) + bytes(4)


def linear_profile(space=b"RGB ", primaries="rgb"):
    """An ICC profile with a gamma of 1, and sRGB's primaries in the given order."""
    srgb = ImageCms.createProfile("sRGB")
    colorants = {"r": srgb.red_colorant[0], "g": srgb.green_colorant[0], "b": srgb.blue_colorant[0]}

    def xyz(values):
        return b"XYZ " + bytes(4) + struct.pack(">3i", *(round(65536 * value) for value in values))

    white = xyz((0.9642, 1, 0.8249))
    tags = {"wtpt": white} | {f"{c}TRC": b"curv" + bytes(8) for c in ("k" if space == b"GRAY" else "rgb")}
    if space != b"GRAY":
        tags |= {f"{c}XYZ": xyz(colorants[primary]) for c, primary in zip("rgb", primaries, strict=True)}
    offset = 132 + 12 * len(tags)
    table = struct.pack(">I", len(tags))
    for name, body in tags.items():
        table += name.encode() + struct.pack(">II", offset, len(body))
        offset += len(body)
    header = struct.pack(">I4xI", offset, 0x02100000) + b"mntr" + space + b"XYZ " + bytes(12) + b"acsp"
    return (header.ljust(68, b"\0") + white[8:]).ljust(128, b"\0") + table + b"".join(tags.values())


def srgb_of(linear):
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, kind, **options)
    return file.getvalue()


def folder_of(folder, *names):
    for name in names:
        (folder / name).write_bytes(saved(PICTURE))
    return folder


@pytest.fixture
def read(tmp_path):
    def read(data, size=None):
        (tmp_path / "0.png").write_bytes(data)
        keys = find_keys(tmp_path)
        return keys.read(0, size or keys.size)

    return read


@pytest.mark.parametrize(
    "name",
    [
        *("12.JPG", "shot_0012.png", "shot.0012.tif", "frame12.webp", "Shot 12 .jpeg", "12.png.png", "shot-12.png"),
        *(
            "sh010_0012.png",
            "shot_v2_0012.png",
            "20270104_0012.png",
            "sh010_f12.png",
            "sh010_012.png",
            "狐\uff11\uff12.png",
        ),
    ],
)
def test_a_key_is_named_by_its_last_number(tmp_path, name):
    assert find_keys(folder_of(tmp_path, name)).paths == {12: tmp_path / name}


def test_keys_are_in_order_and_can_be_sent_to_a_worker(tmp_path):
    keys = find_keys(folder_of(tmp_path, "shot1_100.png", "shot1_0.png", "shot1_9.png"))
    assert list(keys.paths) == [0, 9, 100]
    assert keys.guide_record is None
    assert pickle.loads(pickle.dumps(keys)) == keys


@pytest.mark.parametrize(
    "name",
    [
        *("fox.png", "12 copy.png", "12 copy 2.png", "00012 (1).png", "shot_0012_v2.png", "shot_0012_v0002.png"),
        *("00012-1.png", "shot_0012.001.png", "12_final2.png", "12_1920x1080.png", "-5.png", "ComfyUI_00001_.png"),
    ],
)
def test_a_name_that_could_mislead_is_refused(tmp_path, name):
    with pytest.raises(MeshreelError, match="which frame") as caught:
        find_keys(folder_of(tmp_path, "00000.png", name))
    assert name in str(caught.value)


def test_litter_and_working_files_are_passed_over(tmp_path):
    (tmp_path / "old 3.png").mkdir()
    litter = ("12.kra", "12.PSD", "all.xcf", "12.png~", "._12.png", ".DS_Store", "Thumbs.db", "notes 5.txt")
    assert list(find_keys(folder_of(tmp_path, "12.png", *litter)).paths) == [12]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["12.png", "shot_012.jpg"], r"12\.png and shot_012\.jpg are both frame 12"),
        (["12.png", "24.kra"], r"(?s)24\.kra: .*Export it as PNG"),
        (["fox.exr"], r"fox\.exr: .* does not read \.exr"),
        (["Thumbs.db"], "has no keys"),
        (["1.png", "2.png", "3.png"], "over the limit of 2"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, monkeypatch, names, message):
    monkeypatch.setattr(limits, "KEYS", 2)
    with pytest.raises(MeshreelError, match=message):
        find_keys(folder_of(tmp_path, *names))


def test_a_missing_folder_and_a_single_file_are_named(tmp_path):
    with pytest.raises(MeshreelError, match="gone: There is no such folder"):
        find_keys(tmp_path / "gone")
    with pytest.raises(MeshreelError, match=r"1\.png: It is a file"):
        find_keys(folder_of(tmp_path, "1.png") / "1.png")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"<html>", "damaged"),
        (saved(PICTURE)[:900], "damaged"),
        (png16(DEEP)[:900], "damaged"),
        (saved(PICTURE, icc_profile=b"nonsense"), "profile is damaged"),
        (saved(np.ones((4, 4), np.float32), "TIFF"), "8 or 16 bits"),
    ],
    ids=range(6),
)
def test_a_damaged_key_is_named(read, data, message):
    with pytest.raises(MeshreelError, match=rf"0\.png: .*{message}"):
        read(data)


def test_keys_must_fit_the_shot(tmp_path):
    keys = find_keys(folder_of(tmp_path, "0.png", "24.png"))
    keys.check(25, 16 / 9)
    with pytest.raises(MeshreelError, match=r"24\.png: Frame 24 is past .* 0-23"):
        keys.check(24, 16 / 9)
    with pytest.raises(MeshreelError, match=r"0\.png: It is 32x18.* 24x18"):
        keys.check(25, 4 / 3)


def test_rounded_and_snapped_sizes_have_the_aspect_and_other_formats_do_not():
    for size in [(1920, 1080), (854, 480), (1366, 768), (1344, 768), (1360, 768), (1392, 752), (1280, 704), (680, 384)]:
        assert has_aspect(size, 16 / 9), size
    for size in [(1024, 1024), (1536, 1024), (1280, 800), (1280, 768), (2048, 1080), (1998, 1080), (1080, 1920)]:
        assert not has_aspect(size, 16 / 9), size


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PNG", {}),
        ("PNG", {"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()}),
        ("PNG", {"icc_profile": linear_profile(b"GRAY")}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("WEBP", {"lossless": True, "exact": True}),
        ("TGA", {}),
    ],
)
def test_a_key_at_its_own_size_is_exact(read, kind, options):
    assert np.array_equal(read(saved(PICTURE, kind, **options)), PICTURE)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "CMYK"])
def test_every_mode_gives_its_colours(read, mode):
    image = Image.fromarray(PICTURE).convert(mode)
    assert np.array_equal(read(saved(image, "TIFF" if mode == "CMYK" else "PNG")), image.convert("RGBA"))


@pytest.mark.parametrize("channels", [[0], [0, 3], [0, 1, 2], [0, 1, 2, 3]])
def test_16_bits_are_rounded(read, channels):
    expected = np.round(DEEP / 257)
    if 1 not in channels:
        expected[..., :3] = expected[..., :1]
    if 3 not in channels:
        expected[..., 3] = 255
    assert np.array_equal(read(png16(DEEP[..., channels])), expected)
    if 1 in channels:
        assert np.array_equal(read(tiff16(DEEP[..., channels])), expected)
        assert np.array_equal(read(tiff16(DEEP[..., channels], ">", orientation=6)), np.rot90(expected, -1))


def test_a_bigtiff_of_16_bits_is_read(read):
    pixels = DEEP[..., :3].astype("<u2").tobytes()
    tags = {256: 32, 257: 18, 258: 0x0010_0010_0010, 259: 1, 262: 2, 273: 16, 277: 3, 278: 18, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHQQ", tag, 3, 3 if tag == 258 else 1, value) for tag, value in tags.items())
    header = b"II" + struct.pack("<HHHQ", 43, 8, 0, 16 + len(pixels))
    data = header + pixels + struct.pack("<Q", len(tags)) + entries + bytes(8)
    assert np.abs(read(data) - DEEP / 257)[..., :3].max() < 1


def test_a_premultiplied_tiff_gives_straight_alpha(read):
    pixels = read(tiff16(np.full((2, 2, 4), (16384, 4096, 0, 16384)), alpha_kind=1))
    assert pixels[0, 0].tolist() == [255, 64, 0, 64]


@pytest.mark.parametrize(
    ("samples", "chunks", "order"),
    [
        (DARK, {"iCCP": linear_profile()}, [0, 1, 2]),
        (DARK, {"iCCP": linear_profile(primaries="gbr")}, [2, 0, 1]),
        (DARK[..., :1], {"iCCP": linear_profile(b"GRAY")}, [0, 0, 0]),
        (DARK[..., :1], {"iCCP": linear_profile()}, [0, 0, 0]),
        (DARK, {"gAMA": struct.pack(">I", 100000)}, [0, 1, 2]),
    ],
)
def test_linear_pictures_become_srgb_without_bands(read, samples, chunks, order):
    if "iCCP" in chunks:
        chunks = {"iCCP": b"linear\0\0" + zlib.compress(chunks["iCCP"])}
    assert np.abs(read(png16(samples, **chunks))[..., :3] - srgb_of(samples[..., order] / 65535)).max() < 1.3


def test_a_profile_applies_to_a_palette_and_to_grey_with_alpha(read):
    for mode, space in (("P", b"RGB "), ("LA", b"GRAY")):
        image = Image.fromarray(PICTURE).convert(mode)
        plain = np.asarray(image.convert("RGBA"))
        pixels = read(saved(image, icc_profile=linear_profile(space)))
        assert np.abs(pixels[..., :3] - srgb_of(plain[..., :3] / 255)).max() < 1
        assert np.array_equal(pixels[..., 3], plain[..., 3])


def test_the_usual_gamma_means_srgb(read):
    assert np.array_equal(read(png16(DEEP, gAMA=struct.pack(">I", 45455))), np.round(DEEP / 257))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_key_is_turned_upright(read, kind):
    upright = {2: PICTURE[:, ::-1], 3: PICTURE[::-1, ::-1], 4: PICTURE[::-1], 5: PICTURE.swapaxes(0, 1)}
    upright |= {6: np.rot90(PICTURE, -1), 7: PICTURE[::-1, ::-1].swapaxes(0, 1), 8: np.rot90(PICTURE)}
    for orientation, expected in upright.items():
        exif = Image.Exif()
        exif[274] = orientation
        assert np.array_equal(read(saved(PICTURE, kind, exif=exif)), expected)


@pytest.mark.parametrize("size", [(16, 9), (80, 45)])
def test_resizing_keeps_the_colour_of_a_faint_stroke(read, size):
    layer = np.full((18, 32, 4), (0, 255, 0, 0), np.uint8)
    layer[4:12, 4:12] = (200, 30, 90, 20)
    pixels = read(saved(layer), size)
    assert pixels.shape == (size[1], size[0], 4)
    assert np.unique(pixels[pixels[..., 3] > 0][:, :3], axis=0).tolist() == [[200, 30, 90]]
    assert pixels[..., 3].mean() == pytest.approx(layer[..., 3].mean(), rel=0.1)


def test_the_size_is_that_of_the_largest_key_once_it_is_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (36, 64)).save(folder_of(tmp_path, "0.png", "9.png") / "5.JPG", exif=exif)
    keys = find_keys(tmp_path)
    keys.check(10, 16 / 9)
    assert keys.size == (64, 36)
