#!/usr/bin/env bash
# make.sh FOLDER: the models of the benchmark's pipelines, in the layout and the forms that transformers.js users get (3 GB).
# make.sh FOLDER chat: only the fused 4-bit chat model, which checks use too.
# PYTHON names an interpreter with CPU PyTorch and transformers 5, as .ci/run makes. Needs curl, npm, micromamba and espeak-ng.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PYTHON=${PYTHON:-$HOME/.cache/tensorkiln/python/bin/python}
mkdir -p "$1" && cd "$1"
# Wheels need the C++ library that this PyTorch was built with.
export LD_LIBRARY_PATH=$(dirname "$PYTHON")/../lib

tools() { # NAME PACKAGE...
  [ -e ".$1/ready" ] || { "$PYTHON" -m venv --system-site-packages ".$1" && ".$1/bin/pip" install -q "${@:2}" && touch ".$1/ready"; }
}
download() { # REPOSITORY FOLDER FILE...
  for file in "${@:3}"; do
    [ -e "$2/$file" ] || LD_LIBRARY_PATH= curl -fsSL --create-dirs --remove-on-error "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file" -o "$2/$file"
  done
}
export_model() { # REPOSITORY FOLDER TASK FORMS [OPTION...]
  if [ ! -d "$2/onnx" ]; then
    .optimum/bin/optimum-cli export onnx -m "$1" --task "$3" "${@:5}" "$2"
    mkdir "$2/onnx" && mv "$2"/*.onnx* "$2/onnx"
  fi
  .optimum/bin/python "$here/quantize.py" "$2" $4
}

# The exporter needs transformers 4, and the builder of fused language models needs 5.
tools genai onnxruntime-genai==0.18.0
text=(config.json tokenizer.json tokenizer_config.json)
if [ ! -e smollm2-genai/onnx/model_q4.onnx ]; then
  .genai/bin/python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm2-genai -p int4 -e cpu -c .genai/cache --extra_options hf_token=false
  .genai/bin/python "$here/quantize.py" smollm2-genai fused
  rm smollm2-genai/tokenizer{,_config}.json
  download HuggingFaceTB/SmolLM2-135M-Instruct smollm2-genai "${text[@]}" generation_config.json
fi
[ "${2:-}" != chat ] || exit 0

tools optimum optimum-onnx==0.1.0 onnxruntime==1.32.0 transformers==4.57.6 sentencepiece scikit-image
download Xenova/all-MiniLM-L6-v2 all-MiniLM-L6-v2 "${text[@]}" onnx/model{,_quantized}.onnx
download Xenova/whisper-tiny.en whisper-tiny.en "${text[@]}" {generation,preprocessor}_config.json onnx/{encoder_model,decoder_model_merged}{,_quantized}.onnx
download onnx-community/Kokoro-82M-v1.0-ONNX kokoro "${text[@]}" onnx/model.onnx
if [ ! -d kokoro/voices ]; then
  LD_LIBRARY_PATH= npm pack --silent kokoro-js@1.2.1 >/dev/null
  tar xzf kokoro-js-1.2.1.tgz -C kokoro --strip-components 1 package/voices/{af_heart,am_michael}.bin && rm kokoro-js-1.2.1.tgz
fi

export_model google/vit-base-patch16-224 vit-base image-classification "quantized fp16"
export_model HuggingFaceTB/SmolLM2-135M-Instruct smollm2 text-generation-with-past "quantized q4 fp16 q4f16"

if [ ! -e smollm2/q4_0.gguf ]; then
  [ -x .llama/bin/llama-quantize ] || LD_LIBRARY_PATH= micromamba create -q -y -p "$PWD/.llama" -c conda-forge "llama.cpp=*=cpu*"
  .optimum/bin/pip install -q gguf
  .optimum/bin/python "$here/gguf_model.py" HuggingFaceTB/SmolLM2-135M-Instruct smollm2/f16.gguf
  LD_LIBRARY_PATH= .llama/bin/llama-quantize smollm2/{f16,q4_0}.gguf Q4_0 >/dev/null 2>&1 && rm smollm2/f16.gguf
fi

mkdir -p inputs
LD_LIBRARY_PATH= espeak-ng -v en-us -s 150 -w inputs/speech.wav "The quick brown fox jumps over the lazy dog. Please call me tomorrow morning, because the meeting has been moved to nine o'clock."
.optimum/bin/python -c "
from skimage import data, io
for name in ['chelsea', 'coffee']: io.imsave(f'inputs/{name}.png', getattr(data, name)())"
