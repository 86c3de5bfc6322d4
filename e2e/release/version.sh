#!/usr/bin/env bash
# Prints the version, or fails if Cargo, the chart and the tag do not agree on it.
# Usage: version.sh [TAG]
set -euo pipefail
cd "$(dirname "$0")/../.."

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
agreed=true

expect() {
  local place=$1 found=$2 wanted=$3
  if [[ $found != "$wanted" ]]; then
    echo "$place is '$found', but Cargo.toml has version $version, so it must be '$wanted'" >&2
    agreed=false
  fi
}

chart=charts/gpu-assay/Chart.yaml
for field in version appVersion; do
  expect "$field in $chart" "$(sed -n "s/^$field: *//p" "$chart" | tr -d "\"' \r")" "$version"
done
if (($#)); then expect "The tag" "$1" "v$version"; fi

$agreed || exit 1
echo "$version"
