#!/usr/bin/env bash
# Packages the chart. With a registry, the package's default images are the ones there.
# Usage: chart.sh FOLDER [REGISTRY]    Writes FOLDER/gpu-assay-VERSION.tgz.
set -euo pipefail
out=$(realpath "${1:?usage: chart.sh FOLDER [REGISTRY]}")
registry=${2:-localhost/gpu-assay}
cd "$(dirname "$0")/../.."

if [[ ! $registry =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*/?$ ]]; then
  echo "REGISTRY must be HOST/PATH in lower case, with no scheme, not '$registry'" >&2
  exit 1
fi
e2e/release/version.sh >/dev/null
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cp -r charts/gpu-assay/. LICENSE "$stage/"
sed "s|repository: localhost/gpu-assay/|repository: ${registry%/}/|" charts/gpu-assay/values.yaml >"$stage/values.yaml"
helm package "$stage" --destination "$out"
