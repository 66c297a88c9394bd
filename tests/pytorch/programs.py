"""Seeded PyTorch programs: an idiom, with a few moves before it and perhaps a step after it."""

import inspect
import random

import torch
from idioms import IDIOMS
from torch.nn import functional as F
from torch.utils import _pytree as pytree

# The axes of each input. All but `c` may be left open.
AXES = {
    "image": "nchw",
    "pixels": "nhw3",
    "seq": "ntc",
    "ids": "nt",
    "mask": "nt",
    "lengths": "n",
    "rows": "rc",
    "other": "mc",
}
SIZES = {"n": (2, 3), "t": (4, 19), "h": (5, 21), "w": (5, 21), "r": (3, 18), "m": (2, 9)}


class Draws(torch.nn.Module):
    """A program's random choices and weights. Its first run draws them, and later runs, such as an
    exporter's, get the same ones again."""

    def __init__(self, seed):
        super().__init__()
        self.random, self.drawn, self.position = random.Random(seed), [], 0

    def once(self, draw):
        if self.position == len(self.drawn):
            self.drawn.append(draw())
        self.position += 1
        return self.drawn[self.position - 1]

    def int(self, least, most):
        return self.once(lambda: self.random.randint(least, most))

    def pick(self, *choices):
        return self.once(lambda: self.random.choice(choices))

    def fixed(self, size):
        """A size as a plain integer, which a tracer would make a tensor."""
        return self.once(lambda: size)

    def member(self, register, make):
        name = f"drawn{self.position}"
        self.once(lambda: register(name, make()))
        return getattr(self, name)

    def constant(self, tensor):
        return self.member(self.register_buffer, lambda: tensor)

    def weight(self, *shape):
        return self.member(self.register_buffer, lambda: torch.randn(shape) / 2)

    def layer(self, make):
        return self.member(self.add_module, lambda: make().eval())


# ---- Moves. Each is exact, and keeps the shape of a float tensor.


def rolled(d, x):
    return x.roll(d.int(-3, 3), d.int(0, x.dim() - 1))


def flipped(d, x):
    return x.flip(d.int(0, x.dim() - 1))


def transposed_in_memory(d, x):
    return (x.transpose(-1, -2).contiguous() * -1).transpose(-1, -2).contiguous()


def partly_overwritten(d, x):
    y = x.clone()
    y[..., d.int(0, 2) :: d.int(2, 3)] *= d.pick(0, -1, 0.5)
    return y


def delayed(d, x):
    return F.pad(x, (0, 0, 1, 0))[..., :-1, :].contiguous()


def masked(d, x):
    return x.masked_fill(x[..., :1] < d.pick(-1, 0), 0)


MOVES = [rolled, flipped, transposed_in_memory, partly_overwritten, delayed, masked]

# Steps after an idiom, for the compiler to fuse with it.
STEPS = [
    lambda y: y * 0.5 + 1,
    lambda y: torch.tanh(y),
    lambda y: y.transpose(0, -1),
    lambda y: torch.stack([y, -y], -1),
    lambda y: y.flatten()[1::2],
]


class Program(torch.nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.seed, self.idiom, self.draws = seed, IDIOMS[seed % len(IDIOMS)], Draws(seed)
        self.names = list(inspect.signature(self.idiom).parameters)[1:]
        draw = random.Random(f"program {seed}")
        self.moves = draw.sample(MOVES, draw.choice([0, 1, 1, 2]))
        self.step = draw.choice([*STEPS, *[None] * len(STEPS)])
        self.is_open = draw.random() < 0.65
        self.feeds = feeds(draw, self.names, self.is_open)
        torch.manual_seed(seed)
        self.eval()(*self.feeds[0])

    def forward(self, *inputs):
        self.draws.position = 0
        first, *others = inputs
        for move in self.moves if first.is_floating_point() else []:
            first = move(self.draws, first)
        first, *others = pytree.tree_leaves(self.idiom(self.draws, first, *others))
        if self.step and first.dtype == torch.float32:
            first = self.step(first)
        return first, *others

    def open_axes(self):
        return [
            [axis for axis, letter in enumerate(AXES[name]) if self.is_open and letter in SIZES]
            for name in self.names
        ]


def tensor(name, sizes, generator):
    shape = [sizes[letter] for letter in AXES[name]]
    if name == "mask":  # some rows are all padding, and some have none
        share = torch.randint(0, 4, (shape[0], 1), generator=generator) / 3
        return torch.rand(shape, generator=generator) < share
    if name in ("ids", "lengths", "pixels"):
        end = {"ids": 12, "lengths": sizes["t"] + 1, "pixels": 256}[name]
        dtype = torch.uint8 if name == "pixels" else torch.int64
        return torch.randint(0, end, shape, generator=generator, dtype=dtype)
    return (torch.randn(shape, generator=generator) * 16).round() / 16


def feeds(draw, names, is_open):
    """The example for the exporters, and then other inputs. If sizes are open, those have other
    sizes: twice any, then one of 1, all of 1, and one of 0."""
    fixed = {"c": draw.choice([3, 4, 5, 8, 17]), "3": 3}
    letters = sorted({letter for name in names for letter in AXES[name]} & set(SIZES))

    def any_sizes():
        return fixed | {letter: draw.randint(*bounds) for letter, bounds in SIZES.items()}

    sizes = [any_sizes()] * 3
    if is_open:
        changes = [{}, {}, {draw.choice(letters): 1}, dict.fromkeys(letters, 1)]
        sizes[1:] = [any_sizes() | change for change in [*changes, {draw.choice(letters): 0}]]
    generator = torch.Generator().manual_seed(draw.getrandbits(32))
    return [[tensor(name, each, generator) for name in names] for each in sizes]
