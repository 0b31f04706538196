"""Decodes greedily with transformers on the CPU, in float32. Prints the tokens, and the milliseconds that each took."""

import json
import sys
import time

import torch
import transformers

question = json.load(sys.stdin)
torch.set_num_threads(question["threads"])
transformers.logging.disable_progress_bar()
model = transformers.AutoModelForCausalLM.from_pretrained(question["folder"], dtype=torch.float32)

fresh, cache, tokens, milliseconds = question["prompt"], None, [], []
with torch.inference_mode():
    for _ in range(question["count"]):
        start = time.perf_counter()
        result = model(torch.tensor([fresh]), past_key_values=cache, use_cache=True, logits_to_keep=1)
        fresh, cache = [result.logits[0, -1].argmax().item()], result.past_key_values
        milliseconds.append(1000 * (time.perf_counter() - start))
        tokens += fresh

json.dump({"version": torch.__version__, "tokens": tokens, "milliseconds": milliseconds}, sys.stdout)
