#!/usr/bin/env bash
# Writes the generated manifests: the CRDs, the chart's copy of them, the kustomize base and the field reference.
# Usage: generate.sh CRDGEN [--check]. With --check it writes nothing, and fails if any differs.
set -euo pipefail
shopt -s nullglob
crdgen=$(realpath "$1")
cd "$(dirname "$0")/.."

folders=(crds charts/gpu-assay/files/crds config/base)
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

write_crds() {
  "$crdgen" "$fresh/crds"
  cp "$fresh"/crds/*.yaml "$fresh/charts/gpu-assay/files/crds/"
  cp "$fresh"/crds/*.yaml "$fresh/config/base/"
}

write_base() {
  local base=$fresh/config/base file
  # shellcheck disable=SC2016 # The backticks are text.
  local header='# Generated from charts/gpu-assay by `make generate`.'
  helm template gpu-assay charts/gpu-assay --namespace gpu-assay --set crds.install=false \
    --output-dir "$fresh/rendered" >/dev/null
  for file in "$fresh"/rendered/gpu-assay/templates/*.yaml; do
    { echo "$header" && sed -e 1d -e '/^# Source: /d' -e '/^$/d' "$file"; } >"$base/${file##*/}"
  done
  # An overlay's `images` can set a field, but not a part of an argument. So the agent's image moves to a variable.
  # shellcheck disable=SC2016 # Kubernetes expands it.
  sed -E -i -e '/- --agent-image=/{h;s/=.*/=$(AGENT_IMAGE)/}' \
    -e '/^ +env:$/{p;g;s/^( +)- --agent-image=/\1- name: AGENT_IMAGE\n\1  value: /}' "$base/deployment.yaml"
  cat >"$base/namespace.yaml" <<YAML
$header
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-assay
  labels:
    pod-security.kubernetes.io/enforce: restricted
YAML
  cat >"$fresh/kustomization.yaml" <<YAML
$header
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
$(cd "$base" && printf '  - %s\n' *.yaml | LC_ALL=C sort)
configurations:
  - image-fields.yaml
YAML
  cat >"$base/image-fields.yaml" <<YAML
$header
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
YAML
  mv "$fresh/kustomization.yaml" "$base/"
}

check() {
  local folder file drifted=false
  for folder in "${folders[@]}"; do
    while read -r file; do
      diff --unified --new-file "$folder/$file" "$fresh/$folder/$file" || drifted=true
    done < <(basename -a "$folder"/*.yaml "$fresh/$folder"/*.yaml | sort -u)
  done
  diff --unified --new-file docs/reference.md "$fresh/crds/reference.md" || drifted=true
  if $drifted; then
    echo "The generated manifests above are out of date. Run: make generate" >&2
    exit 1
  fi
}

replace() {
  local folder
  for folder in "${folders[@]}"; do
    mkdir -p "$folder"
    rm -f "$folder"/*.yaml
    cp "$fresh/$folder"/*.yaml "$folder/"
  done
  cp "$fresh/crds/reference.md" docs/
}

mkdir -p "${folders[@]/#/$fresh/}"
write_crds
write_base
if [[ ${2:-} == --check ]]; then check; else replace; fi
