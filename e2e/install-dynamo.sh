#!/usr/bin/env bash
# Installs Dynamo's frontend and mock worker into the cache, with a small model's tokenizer and none of its weights.
set -euo pipefail

dynamo=${XDG_CACHE_HOME:-$HOME/.cache}/gpu-assay/dynamo
if [[ -e $dynamo/complete ]]; then exit; fi

echo "Installing Dynamo 1.6.1 in $dynamo"
python3 -m venv --clear "$dynamo"
"$dynamo/bin/pip" install --quiet ai-dynamo-runtime==1.6.1 aiohttp huggingface_hub msgspec packaging prometheus-client pyyaml pyzmq
# Its dependencies are those of the real engines.
"$dynamo/bin/pip" install --quiet --no-deps ai-dynamo==1.6.1
"$dynamo/bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct --include '*.json' --local-dir "$dynamo/model" >/dev/null
touch "$dynamo/complete"
