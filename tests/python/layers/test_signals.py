import numpy as np
import pytest
from layer_model import Model


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def test_dft_of_a_length_with_a_large_prime_factor():
    m = Model(20)
    x = m.input("n", 103, 2)
    m.node("DFT", x)
    m.node("DFT", x, m.constant(202), inverse=1)

    def expected(x):
        z = x.astype(np.float64).view(np.complex128)[..., 0]
        return [parts(np.fft.fft(z)), parts(np.fft.ifft(z, 202))]

    m.check({"n": 1}, {"n": 17}, against=expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("length", ["t", 1020])
def test_dft(length):
    m = Model(20)
    x, real = m.input("n", length, 2), m.input(length, "n", 1)
    m.node("DFT", x)
    m.node("DFT", x, m.constant(24), inverse=1)
    m.node("DFT", real, "", m.constant(0), onesided=1)
    m.node("DFT", x, m.constant(15), inverse=1, onesided=1)

    def expected(x, real):
        z = x.astype(np.float64).view(np.complex128)[..., 0]
        return [
            parts(np.fft.fft(z)),
            parts(np.fft.ifft(z, 24)),
            parts(np.fft.rfft(real[..., 0].astype(np.float64), axis=0)),
            np.fft.irfft(z, 15)[..., None].astype(np.float32),
        ]

    lengths = [1, 7, 37, 360, 17 * 19] if length == "t" else [length]
    m.check(*({"n": 2, "t": t} for t in lengths), against=expected, rtol=1e-6, atol=1e-9)


def test_stft_windows_and_mel_weights():
    m = Model(17)
    m.node("STFT", m.input("n", "t", 1), m.constant(7), m.weights(20))
    m.node("STFT", m.input("n", "t", 2), m.constant(5), "", m.constant(12), onesided=0)
    size = m.integers(low=8, high=40)
    for window in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        m.node(window, size, periodic=len(m.nodes) % 2)
    rates = [m.constant(256), m.constant(16000), m.floats(20), m.floats(7600)]
    m.node("MelWeightMatrix", size, *rates)
    m.check({"n": 2, "t": 50}, {"n": 1, "t": 20}, against=m.standard())
