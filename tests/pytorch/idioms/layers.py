"""Norms, losses and recurrent layers."""

from torch import nn
from torch.nn import functional as F


def norms_far_from_zero(d, image):
    x = image + d.pick(0, 30)
    return F.group_norm(x, 1, eps=0.1), (x - x.mean((2, 3), True)) / (
        x.std((2, 3), keepdim=True) + 1
    )


def older_norms(d, image):
    return F.local_response_norm(image, d.int(2, 3), 0.5), F.lp_pool2d(image, 2, 2)


def large_logits(d, rows):
    x = rows * 60
    return F.softplus(x), F.logsigmoid(x), x.logsumexp(1), F.mish(x), x.softmax(0), F.silu(x)


def losses(d, rows):
    x, y = rows, rows.flip(1)
    chance = F.binary_cross_entropy_with_logits(x * 20, (y > 0).float(), reduction="none")
    gap = F.kl_div(x.log_softmax(1), y.softmax(1), reduction="sum")
    return F.smooth_l1_loss(x, y, beta=0.5), chance, gap


def recurrent_layer(d, rows):
    c, kind = d.fixed(rows.shape[1]), d.pick(nn.GRU, nn.LSTM)
    layer = d.layer(lambda: kind(1, 5, batch_first=True, bidirectional=c % 2 == 1))
    return layer(rows[:, :3, None])[0][:, -1]
