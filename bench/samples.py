"""Realistic inputs for the trained models: photographs, printed text, prose and files."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Array = NDArray[Any]
Feed = dict[str, Array]
Writer = Callable[[Path], list[Feed]]  # writes a model to a path, and returns its inputs

SENTENCES = [
    "A compiler turns a trained network into native code.",
    "The ferry leaves the harbour at seven, unless the fog has not lifted by then.",
    "Bread rises because yeast turns sugar into gas.",
    "Nobody in the village could remember a winter in which the river had frozen so early, "
    "and the miller, who had trusted the almanac, was left with a barn full of grain.",
    "Please send the invoice by Friday.",
    "Most of the energy that a bicycle rider spends goes into pushing air aside.",
    "The committee met twice, and agreed on nothing but the date of its next meeting.",
    "Where is the nearest station?",
]

# In the phonemes of eSpeak: "Hello", and two sentences.
PHRASES = [
    "həlˈoʊ.",
    "ðə fˈɛɹi lˈiːvz ðə hˈɑːɹbɚ æt sˈɛvən.",
    "bɹˈɛd ɹˈaɪzᵻz bɪkˈʌz jˈiːst tˈɜːnz ʃˈʊɡɚɹ ˌɪntʊ ɡˈæs, ænd ðə dˈoʊ hˈoʊldz ɪt ˈɪn.",
]


def planes(image: Image.Image) -> Array:
    """An RGB image as float32[3, height, width], from 0 to 1."""
    return np.ascontiguousarray(np.asarray(image, np.float32).transpose(2, 0, 1) / 255)


def photographs(count: int, side: int) -> Array:
    """scikit-learn's sample photographs, normalised as ImageNet models expect."""
    from sklearn.datasets import load_sample_images

    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    batch = np.stack([planes(photos[i % len(photos)].resize((side, side))) for i in range(count)])
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
    return np.asarray((batch - mean[:, None, None]) / deviation[:, None, None])


def printed(lines: list[str], height: int, width: int) -> Array:
    """Dark text on paper, as float32[3, height, width] from -1 to 1."""
    page = Image.new("RGB", (width, height), (245, 242, 235))
    pitch = min(height, 48)
    font = ImageFont.load_default(pitch * 0.6)
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((6, row * pitch + 6), line, (20, 20, 40), font)
    return np.asarray(planes(page) * 2 - 1)


def files() -> list[bytes]:
    """Python source, JSON, prose, a PNG image and a ZIP archive."""
    prose = "\n".join(SENTENCES).encode()
    png, archive = io.BytesIO(), io.BytesIO()
    Image.radial_gradient("L").save(png, "PNG")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr(zipfile.ZipInfo("prose.txt"), prose)
    table = json.dumps([{"id": i, "text": s} for i, s in enumerate(SENTENCES)], indent=2).encode()
    return [Path(__file__).read_bytes(), table, prose, png.getvalue(), archive.getvalue()]


def resample(sound: Array, rate: int, new_rate: int) -> Array:
    count = len(sound) * new_rate // rate
    spectrum = np.fft.rfft(sound)[: count // 2 + 1]
    return np.asarray(np.fft.irfft(spectrum, count) * count / len(sound), np.float32)
