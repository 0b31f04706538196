"""PyTorch's side of the GPU benchmark: eager, on CUDA if there is any. gpu-measure.ts describes the job."""

import json
import sys
import time

import onnx
import torch
from safetensors.torch import load_file, save_file

LEAST_RUNS = 3

job = json.load(sys.stdin)
cuda = torch.cuda.is_available()
device = "cuda" if cuda else "cpu"
torch.set_grad_enabled(False)
# TensorFloat-32 would round each factor to 10 bits.
torch.set_float32_matmul_precision("highest")


def product():
    return lambda a, b: {"c": a @ b}


def half_product():
    return product()


def minilm():
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", dtype=torch.float32).to(device).eval()
    return lambda **tokens: {"last_hidden_state": model(**tokens).last_hidden_state}


def masked_chain():
    def run(x, y):
        positive, greater = x > 0, x > y
        chosen = torch.where((positive ^ (y < 0.5)) & ~greater, x * y + x.tanh(), (-y).exp())
        return {"total": (chosen * (positive | greater)).sum(1)}

    return run


def message_passing():
    def run(h, source, target, weight):
        messages = h[source] * weight
        peak = h.scatter_reduce(0, target[:, None].expand_as(messages), messages, "amax")
        return {"next": (h.index_add(0, target, messages) + peak).relu()}

    return run


def gated_scan():
    stored = onnx.load(job["model"]).graph.initializer
    w = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor), device=device) for tensor in stored}

    def run(h0, xs):
        states = [h0]
        for x in xs:
            s = states[-1]
            gate, candidate = (x @ w["wz"] + s @ w["uz"]).sigmoid(), (x @ w["wc"] + s @ w["uc"]).tanh()
            states.append(s + gate * (candidate - s))
        return {"last": states[-1], "states": torch.stack(states[:0:-1])}

    return run


def time_runs(milliseconds):
    times, end = [], time.perf_counter() + milliseconds / 1000
    while len(times) < LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run(**feeds)
        if cuda:
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return times


workloads = {f.__name__.replace("_", "-"): f for f in [product, half_product, minilm, masked_chain, message_passing, gated_scan]}
run = workloads[job["workload"]]()
feeds = load_file(job["inputs"], device=device)
save_file({name: result.contiguous().cpu() for name, result in run(**feeds).items()}, job["outputs"])
time_runs(job["warmUpMs"])
description = f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if cuda else 'the CPU'}"
json.dump({"description": description, "hardware": cuda, "times": time_runs(job["measuringMs"])}, sys.stdout)
