"""Reads cases as JSON, and prints what PyTorch makes of each: the result, and the gradient by each float input."""

import json
import sys
import warnings

import torch
import torch.nn.functional as F

warnings.simplefilter("ignore")
torch.set_default_dtype(torch.float64)


def reversed_scan(h, xs, weight):
    emitted = []
    for x in xs.flip(0):
        emitted.insert(0, h * x)
        h = (h @ weight + x).tanh()
    return torch.stack(emitted) + h


def exits_on_data(h0, xs):
    h, first, last = h0, [], []
    for i, x in enumerate(xs.T.flip(0)):
        if not h.sum() < 9:
            break
        first.append(h * i)
        last.insert(0, h * x * h0)
        h = h * 1.1 + x
    padded = F.pad(torch.stack(first, 1), (0, 8 - len(first)))
    return torch.cat([h * len(first), padded.flatten(), torch.stack(last).cumsum(0).sin().sum(0)])


def grows(x):
    y = x
    while y < 20:
        y = y * (x + 1.2)
    return y


def nested(h, table, order):
    for i, at in enumerate(order):
        row, u = table[at], h
        for j in range(i + 1):
            u = (u * row).sin() if j % 2 == 0 else u + h
        h = u.scatter_add(0, order, row[1:4])
    return h


def cube(directions):
    x, y, z = directions.unbind(-1)
    axis = 2 - directions.abs().flip(-1).argmax(-1, keepdim=True)
    major = directions.gather(-1, axis)
    face = 2 * axis + (major < 0)
    sc = torch.stack([-z, z, x, x, x, -x], -1).gather(-1, face)
    tc = torch.stack([-y, -y, z, -z, -y, -y], -1).gather(-1, face)
    return face[..., 0], torch.cat([sc, tc], -1) / (2 * major.abs()) + 0.5


def sample_cubemap(faces, directions):
    """Gives each face a border of the nearest texels of the other faces, and leaves the rest to grid_sample."""
    size = faces.shape[1]
    steps = (2 * torch.arange(-1, size + 1, dtype=faces.dtype) + 1) / size - 1
    t, s = torch.meshgrid(steps, steps, indexing="ij")
    one = torch.ones_like(s)
    planes = [(one, -t, -s), (-one, -t, s), (s, one, t), (s, -one, -t), (s, -t, one), (-s, -t, -one)]
    centres = torch.stack([torch.stack(plane, -1) for plane in planes])
    # A border texel is equally near to its own face's last texel and to the next face's first, and means the latter.
    distances = torch.cdist(centres.clamp(-1, 1).reshape(6, -1, 3), centres[:, 1:-1, 1:-1].reshape(1, -1, 3))
    own = torch.arange(6)[:, None, None] == torch.arange(6).repeat_interleave(size * size)
    beyond_edge = ((s.abs() > 1) ^ (t.abs() > 1)).reshape(1, -1, 1)
    distances = distances.masked_fill(own & beyond_edge, torch.inf)
    nearest = distances < distances.amin(-1, keepdim=True) + 1e-6
    bordered = (nearest.to(faces.dtype) / nearest.sum(-1, keepdim=True)) @ faces.flatten(0, 2)
    images = bordered.reshape(6, size + 2, size + 2, -1).permute(0, 3, 1, 2)
    face, place = cube(directions.reshape(-1, 3))
    grid = ((2 * place - 1) * size / (size + 2)).expand(6, 1, -1, 2)
    samples = F.grid_sample(images, grid, align_corners=False)[face, :, 0, torch.arange(len(face))]
    return samples.reshape(*directions.shape[:-1], faces.shape[-1])


def joined(*tensors):
    return torch.cat([x.flatten() for x in tensors])


parts = torch.view_as_real


def normalized(x, weight):
    mean, variance = torch.zeros(len(weight)), torch.ones(len(weight))
    return joined(F.batch_norm(x, mean, variance, weight, training=True), mean, variance)


def read(sample):
    values = torch.tensor([float(value) for value in sample["values"]])
    return values.to(getattr(torch, sample["dtype"])).reshape(sample["shape"])


def spell(tensor):
    """As JavaScript reads numbers, since JSON has none for NaN and the infinities."""
    return [repr(value).replace("inf", "Infinity").replace("nan", "NaN") for value in tensor.double().flatten().tolist()]


def answer(case):
    inputs = [read(sample) for sample in case["inputs"]]
    floats = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    try:
        result = eval(case["torch"], globals(), dict(zip("xyzw", inputs)))
    except (IndexError, RuntimeError, ValueError):
        if case["mayFail"]:
            return None
        raise
    gradients = None
    # PyTorch gives floor_divide no derivative at all.
    if result.requires_grad and "floor_divide" not in case["torch"]:
        weights = torch.arange(1, result.numel() + 1).double().cos().reshape(result.shape)
        found = torch.autograd.grad((result * weights).sum(), floats, materialize_grads=True)
        gradients = [spell(gradient) for gradient in found]
    return {"shape": list(result.shape), "values": spell(result), "gradients": gradients}


json.dump({"version": torch.__version__, "answers": [answer(case) for case in json.load(sys.stdin)]}, sys.stdout)
