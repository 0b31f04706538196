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


def answer(case):
    inputs = [torch.tensor(x["values"], dtype=getattr(torch, x["dtype"])).reshape(x["shape"]) for x in case["inputs"]]
    floats = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    result = eval(case["torch"], globals(), dict(zip("xyzw", inputs)))
    gradients = None
    # PyTorch gives floor_divide no derivative at all.
    if result.requires_grad and "floor_divide" not in case["torch"]:
        weights = torch.arange(1, result.numel() + 1).double().cos().reshape(result.shape)
        found = torch.autograd.grad((result * weights).sum(), floats, materialize_grads=True)
        gradients = [gradient.flatten().tolist() for gradient in found]
    return {"shape": list(result.shape), "values": result.double().flatten().tolist(), "gradients": gradients}


json.dump({"version": torch.__version__, "answers": [answer(case) for case in json.load(sys.stdin)]}, sys.stdout)
