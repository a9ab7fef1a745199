"""Each format against the values that were written into it."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pydicom
import pytest
import soundfile
from PIL import Image, ImageOps
from support import BARE, failure, png, run_cli, scored, tone

import misgiving
from misgiving.data import readers
from misgiving.data.collecting import collect
from misgiving.data.decoding import audio
from misgiving.data.decoding.images import open_image
from misgiving.data.decoding.tones import Tones
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.inputs import Images

RAMP = np.linspace(0, 4095, 16 * 24).reshape(16, 24).round().astype(np.uint16)
BYTES = (RAMP / 4095 * 255).round().astype(np.uint8)
TWELVE_BITS = Tones((0, 4095))


def saved(image, kind, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file := io.BytesIO(), kind, **options)
    return file


def grey(file, tones=None):
    return open_image(file, tones)[0].numpy()


def colour_png(values):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)))
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))


def through_ffmpeg(values, codec, pixels):
    context = av.CodecContext.create(codec, "w")
    context.width, context.height, context.pix_fmt = values.shape[1], values.shape[0], pixels
    return io.BytesIO(bytes(context.encode(av.VideoFrame.from_ndarray(values, pixels))[0]))


def dicom(values, interpretation="MONOCHROME2", bits=12, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    data.set_pixel_data(values, interpretation, bits, generate_instance_uid=False)
    data.update(tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file


def white_is_zero(values):
    tag = struct.pack("<HHI", 262, 3, 1)
    return io.BytesIO(saved(values, "TIFF").getvalue().replace(tag + b"\1\0", tag + b"\0\0"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(RAMP, "PNG"),
        lambda: saved(RAMP, "JPEG2000"),
        lambda: saved(RAMP.astype(np.float32), "TIFF"),
        lambda: colour_png(np.stack([RAMP] * 3, 2)),
        lambda: through_ffmpeg(np.stack([RAMP] * 3, 2), "tiff", "rgb48le"),
        lambda: white_is_zero(4095 - RAMP),
        lambda: dicom(RAMP),
        lambda: dicom(4095 - RAMP, "MONOCHROME1"),
        lambda: dicom((2 * RAMP + 100).astype(np.int16), bits=16, RescaleSlope=0.5, RescaleIntercept=-50),
        lambda: dicom(np.stack([BYTES] * 3, 2), "RGB", 8),
    ],
)
def test_twelve_bit_data_in_any_file_has_one_scale(make):
    np.testing.assert_array_equal(grey(make(), TWELVE_BITS), BYTES)


def test_a_model_of_bytes_takes_a_dicoms_own_range_and_refuses_to_guess():
    np.testing.assert_array_equal(grey(dicom(RAMP)), BYTES)
    assert grey(dicom(RAMP, bits=16, WindowCenter=500, WindowWidth=1000))[4:].min() == 255
    hot = RAMP.copy()
    hot[0, 0] = 65_535
    for file in (saved(RAMP, "PNG"), saved(hot, "PNG"), colour_png(np.stack([RAMP] * 3, 2))):
        with pytest.raises(DataError, match="wrong scale: a 16-bit image"):
            open_image(file)
    with pytest.raises(DataError, match="white is 4095"):
        open_image(saved(RAMP * 16, "PNG"), TWELVE_BITS)


def test_the_scale_comes_from_the_data_set_and_stays_in_the_bundle(digits):
    frames = digits[0][:200].astype(np.uint16) * 16
    frames[0] //= 100  # a dark frame
    frames[1, 0, 0] = 65_535  # a hot pixel
    for number, frame in enumerate(frames):
        (folder := Path(f"scans/{digits[1][number] % 2}")).mkdir(parents=True, exist_ok=True)
        (folder / (f"{number}.png" if number % 2 else f"IM{number}")).write_bytes(
            (saved(frame, "PNG") if number % 2 else dicom(frame, bits=16)).getvalue()
        )
    run_cli("train", *BARE, "model=plain", "data=custom", "data.path=scans", "hydra.run.dir=run")
    monitor, table = misgiving.load("run"), scored("run", "scans").set_index("id")
    assert monitor.kind.tones.levels == (0, 4095) and table["risk"].notna().all() and len(table) == 200
    expected = monitor.assess((frames[2] / 4095 * 255).round().astype(np.uint8)).novelty[0]
    assert table.loc[f"{digits[1][2] % 2}/IM2", "novelty"] == pytest.approx(expected, rel=1e-4)


def test_white_on_transparent_is_not_blank():
    Path("icons").mkdir()
    for number, shade in enumerate((255, 250, 200)):
        Image.fromarray(np.stack([np.full_like(BYTES, shade), BYTES], 2)).save(f"icons/{number}.png")
    np.testing.assert_array_equal(grey(Path("icons/0.png")), BYTES)
    (part,) = readers.read(Path("icons"), Images).values()
    found = collect(part, Images.from_data(part, DataSettings())).read()[2, 0]
    np.testing.assert_allclose(found, BYTES / 255 * 200, atol=0.5)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG"])
def test_every_orientation_is_upright(orientation, kind):
    (tags := Image.Exif())[274] = orientation
    file = saved(BYTES, kind, exif=tags)
    np.testing.assert_array_equal(grey(file), ImageOps.exif_transpose(Image.open(file)))


def test_a_mistyped_tag_does_no_harm():
    tags = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    assert grey(saved(BYTES, "JPEG", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))).shape == (
        24,
        16,
    )


def test_a_heic_photo():
    pillow_heif.from_pillow(Image.fromarray(BYTES).convert("RGB")).save(file := io.BytesIO(), quality=-1, chroma=444)
    np.testing.assert_allclose(grey(file), BYTES, atol=2)


@pytest.mark.parametrize("name", ["stack.tif", "stack.gif", "stack.dcm"])
def test_each_page_has_its_row(trained_run, digits, name):
    first, *others = map(Image.fromarray, pages := digits[0][:10])
    Path(name).write_bytes(dicom(pages, bits=8).getvalue()) if "dcm" in name else first.save(
        name, save_all=True, append_images=others
    )
    table = scored(trained_run, name)
    assert table["id"].tolist() == [f"{name}#{page}" for page in range(1, 11)]
    np.testing.assert_allclose(table["novelty"], misgiving.load(trained_run).assess(pages).novelty, rtol=1e-3)


def test_sizes_past_the_limits_are_refused_on_the_header():
    for tags in ({"Rows": 60_000, "Columns": 60_000}, {"NumberOfFrames": 10**6}):
        with pytest.raises(DataError, match="over the limit"):
            open_image(dicom(RAMP, **tags))


def samples_of(file):
    with audio.open_audio(file) as recording:
        return np.concatenate([block[0] for block in recording.blocks()])


def sound(kind, seconds=2, **options):
    wave = tone(440, seconds, 48_000, 0.3)
    soundfile.write(file := io.BytesIO(), np.c_[wave, wave / 2], 48_000, format=kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "DOUBLE", "ULAW")),
        ("AIFF", None),
        ("FLAC", "PCM_24"),
        ("MP3", None),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
    ],
)
def test_sound_is_what_another_decoder_gives_and_a_cut_off_file_is_refused(kind, subtype, monkeypatch):
    monkeypatch.setattr(audio, "BLOCK_VALUES", 10_000)
    content = sound(kind, subtype=subtype)
    np.testing.assert_allclose(
        samples_of(io.BytesIO(content)), soundfile.read(io.BytesIO(content))[0].mean(1), atol=2e-3
    )
    with pytest.raises(DataError, match="cut off"):
        samples_of(io.BytesIO(content[: len(content) * 4 // 5]))


def test_a_flac_of_unknown_length():
    content = bytearray(sound("FLAC"))
    content[21] &= 0xF0
    content[22:42] = bytes(20)
    assert len(samples_of(io.BytesIO(content))) == 96_000


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.aac", "aac"), ("a.m4a", "alac"), ("a.webm", "libopus")]
)
def test_what_phones_and_browsers_record(name, codec):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(440, 1, 48_000, 0.3)[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    found = samples_of(Path(name))
    assert len(found) == pytest.approx(48_000, abs=2100) and found[5000:40_000].std() == pytest.approx(
        0.3 / 2**0.5, rel=0.05
    )


def test_a_playlist_is_no_sound_file():
    Path("real.wav").write_bytes(sound("WAV"))
    Path("list.wav").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(DataError, match="no sound file"):
        samples_of(Path("list.wav"))


@pytest.mark.parametrize(
    ("module", "extra", "read"),
    [
        ("av", "audio", lambda: samples_of(io.BytesIO(b"RIFF"))),
        ("pydicom", "dicom", lambda: open_image(io.BytesIO(bytes(128) + b"DICM"))),
        ("pillow_heif", "images", lambda: open_image(io.BytesIO(b"\0\0\0\x18ftypheic"))),
        ("python_calamine", "excel", lambda: readers.read(Path(), Images)),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, extra, read, monkeypatch):
    Path("a.png").write_bytes(png(BYTES))
    Path("a.xlsx").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"^This needs an extra: pip install 'misgiving\[{extra}\]'$"):
        read()


def test_paths_on_stdin_as_shells_give_them(trained_run, digits, monkeypatch):
    Path("Łódź a.png").write_bytes(png(digits[0][0]))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    lines = "Łódź a.png  \r\"Łódź a.png\"\r\n\n 'Łódź a.png'".encode()
    done = subprocess.run([sys.executable, "-m", "misgiving", "score", trained_run], input=lines, capture_output=True)
    rows = done.stdout.decode().splitlines()[1:]
    assert len(rows) == 3 and len(set(rows)) == 1 and rows[0].startswith("Łódź a.png,") and "unreadable" not in rows[0]


def test_files_that_score_passes_over_are_named(trained_run, capsys):
    Path("new").mkdir()
    Path("new/a.npy").touch()
    assert "It has: a.npy" in failure(capsys, "score", trained_run, "new")
    Path("new/b.png").write_bytes(png(BYTES))
    assert (
        len(scored(trained_run, "new")) == 1
        and "(not a format that we read as images): a.npy" in capsys.readouterr().err
    )
