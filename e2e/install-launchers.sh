#!/usr/bin/env bash
# Installs Open MPI and PyTorch for the CPU from conda-forge into the cache, for the tests of groups.
set -euo pipefail

launchers=${XDG_CACHE_HOME:-$HOME/.cache}/gpu-assay/launchers
if [[ -x $launchers/bin/mpirun && -x $launchers/bin/torchrun ]]; then exit; fi

conda=$(type -P micromamba || type -P mamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
echo "Installing conda-forge packages in $launchers: openmpi pytorch"
# The folder stays, since a running cluster has it mounted.
mkdir -p "$launchers/conda-meta"
touch "$launchers/conda-meta/history"
"${conda:?micromamba, mamba or conda must be on PATH}" install --yes --quiet --prefix "$launchers" \
  --override-channels --channel conda-forge openmpi=5 python=3.13 'pytorch=2.*=cpu_generic*'
