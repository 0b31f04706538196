"""PyTorch's side of `npm run bench:numerics`: eager, on the CPU. numerics.ts describes the job."""

import json
import sys
import time

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

job = json.load(sys.stdin)
torch.set_num_threads(job["threads"])


def training(loss, inputs):
    parameters = {name: x.clone().requires_grad_() for name, x in inputs.items() if name not in ("x", "y")}
    optimizer = torch.optim.AdamW(parameters.values())

    def step():
        optimizer.zero_grad()
        value = loss(parameters, inputs["x"], inputs["y"].long())
        value.backward()
        optimizer.step()
        return value.detach()

    return step


def convnet(**inputs):
    running = [(torch.zeros(n), torch.ones(n)) for n in (16, 32)]

    def loss(p, x, y):
        for i in range(2):
            x = F.batch_norm(F.conv2d(x, p[f"conv{i}"], padding=1), *running[i], p[f"gain{i}"], p[f"shift{i}"], training=True)
            x = F.max_pool2d(x.relu(), 2)
        return F.cross_entropy(F.linear(x.flatten(1), p["head"]), y)

    return training(loss, inputs)


def gpt(**inputs):
    def loss(p, x, y):
        h = p["tokens"][x.long()] + p["places"]
        for i in range(4):
            q, k, v = F.linear(F.layer_norm(h, (128,)), p[f"qkv{i}"]).reshape(16, 64, 3, 4, 32).permute(2, 0, 3, 1, 4)
            h = h + F.linear(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2), p[f"out{i}"])
            h = h + F.linear(F.gelu(F.linear(F.layer_norm(h, (128,)), p[f"up{i}"])), p[f"down{i}"])
        return F.cross_entropy(F.linear(F.layer_norm(h, (128,)), p["tokens"]).flatten(0, 1), y.flatten())

    return training(loss, inputs)


def heat(u):
    for _ in range(500):
        u = u + 0.2 * (u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4 * u)
    return u


def k_means(x, centres):
    nearest = (centres.square().sum(1) - 2 * x @ centres.T).argmin(1)
    counts = torch.zeros(64).index_add(0, nearest, torch.ones(len(x)))
    return torch.zeros(64, 64).index_add(0, nearest, x) / counts.clamp(min=1)[:, None]


def cholesky(a, b):
    factor = torch.linalg.cholesky(a)
    return torch.linalg.solve_triangular(factor.T, torch.linalg.solve_triangular(factor, b, upper=False), upper=True)


FUNCTIONS = {
    "top-ten": lambda vectors, queries: (queries @ vectors.T).topk(10).values,
    "sort": lambda x: x.sort().values,
    "heat": heat,
    "k-means": k_means,
    "product": lambda a, b: a @ b,
    "cholesky": cholesky,
    "eigh": lambda a: torch.linalg.eigh(a)[0],
    "svd": lambda a: torch.linalg.svd(a)[1],
    "fft": lambda signal: torch.view_as_real(torch.fft.fft(torch.view_as_complex(signal)))[..., 0],
}

name, inputs = job["workload"], load_file(job["inputs"])
run = {"convnet": convnet, "gpt": gpt}[name](**inputs) if name not in FUNCTIONS else lambda: FUNCTIONS[name](**inputs)
size = run().double().abs().sum().item()


def time_runs(milliseconds):
    times, end = [], time.perf_counter() + milliseconds / 1000
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return times


time_runs(job["warmUpMs"])
json.dump({"version": torch.__version__, "size": size, "times": time_runs(job["measuringMs"])}, sys.stdout)
