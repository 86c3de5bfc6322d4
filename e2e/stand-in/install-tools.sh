#!/usr/bin/env bash
# Installs NVIDIA's headers, NVRTC, ptxas and cuBLASLt from conda-forge. None of them needs a GPU.
# Usage: install-tools.sh [ptx|nccl]    With `ptx`, only what compiles the kernels. With `nccl`, only a current NCCL.
set -euo pipefail
# shellcheck source=e2e/stand-in/sdk.sh
source "$(dirname "$0")/sdk.sh"

conda=$(type -P micromamba || type -P mamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")

# need PREFIX PACKAGE=VERSION...
need() {
  local prefix=$1 package lacking=() verb=create
  shift
  for package in "$@"; do
    compgen -G "$prefix/conda-meta/${package/=/-}*.json" >/dev/null || lacking+=("$package")
  done
  ((${#lacking[@]})) || return 0
  if [[ -z $conda ]]; then
    echo "micromamba, mamba or conda must be on PATH, to install these from conda-forge: ${lacking[*]}" >&2
    exit 1
  fi
  if [[ -d $prefix/conda-meta ]]; then verb=install; fi
  echo "Installing conda-forge packages in $prefix: ${lacking[*]}"
  "$conda" "$verb" --yes --quiet --no-deps --prefix "$prefix" --override-channels --channel conda-forge "${lacking[@]}"
}

if [[ ${1:-} == nccl ]]; then
  need "${nccl%-*}-2.29" nccl=2.29 libstdcxx=15 libgcc=15
  exit
fi
need "$oldest" cuda-nvrtc=12.0.76
if [[ ${1:-} == ptx ]]; then exit; fi
platform=linux-64
if [[ $(uname -m) == aarch64 ]]; then platform=linux-aarch64; fi
need "$oldest" "cuda-cudart-dev_$platform=12.0" "cuda-nvcc-dev_$platform=12.0" "cuda-cccl_$platform=12.0" \
  libcublas-dev=12.0 libcublas=12.0
need "$newest" cuda-nvcc-tools=13.2 cuda-nvml-dev=13.2
need "$nccl" nccl=2.12
