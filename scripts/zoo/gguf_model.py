"""python gguf_model.py REPOSITORY OUT.gguf: a Llama model with a GPT-2 tokenizer, in float16, for llama-quantize."""

import json
import sys

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

repository, path = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(repository).float()
tokenizer = AutoTokenizer.from_pretrained(repository)
config = model.config
writer = gguf.GGUFWriter(path, "llama")

for key, value in {
    "block_count": config.num_hidden_layers,
    "context_length": config.max_position_embeddings,
    "embedding_length": config.hidden_size,
    "feed_forward_length": config.intermediate_size,
    "head_count": config.num_attention_heads,
    "head_count_kv": config.num_key_value_heads,
    "rope_freq_base": float(config.rope_theta),
    "layer_norm_rms_eps": config.rms_norm_eps,
    "tokenizer_model": "gpt2",
    "tokenizer_pre": "smollm",
    "token_list": tokenizer.convert_ids_to_tokens(range(config.vocab_size)),
    "token_types": [
        gguf.TokenType.CONTROL if token in tokenizer.added_tokens_decoder else gguf.TokenType.NORMAL
        for token in range(config.vocab_size)
    ],
    "token_merges": [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]],
    "bos_token_id": config.bos_token_id,
    "eos_token_id": config.eos_token_id,
}.items():
    getattr(writer, f"add_{key}")(value)

# A tied weight is listed once, and llama.cpp then reads the embeddings for the logits too.
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
depth = config.hidden_size // config.num_attention_heads
for name, weight in model.named_parameters():
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        # transformers rotates a head's two halves against each other, and llama.cpp its neighbouring rows.
        weight = weight.unflatten(0, (-1, 2, depth // 2)).transpose(1, 2).flatten(0, 2)
    stored = weight.half() if weight.dim() > 1 else weight
    writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored.detach().numpy())

for part in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
    part()
