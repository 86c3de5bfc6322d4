#!/usr/bin/env bash
# Unpacks Prometheus 3 and VictoriaMetrics from Debian unstable into the cache. The system's packages stay as they are.
set -euo pipefail

newer=${XDG_CACHE_HOME:-$HOME/.cache}/gpu-assay/newer
if [[ -d $newer ]]; then exit; fi

echo "Unpacking Debian unstable's packages in $newer: prometheus promtool victoria-metrics"
mkdir -p "$(dirname "$newer")"
work=$(mktemp -d "$newer.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial"
cd "$work"

# shellcheck disable=SC2016 # The format is apt's.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) || true
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${DEBIAN_MIRROR:-${mirror:?set DEBIAN_MIRROR to the URL of a Debian mirror}} sid main" >sources.list
own_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/lists" \
    -o Dir::Cache="$work" -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@"
}
own_apt update
own_apt download prometheus promtool victoria-metrics
for package in ./*.deb; do dpkg-deb --extract "$package" unpacked; done
mv unpacked/usr/bin "$newer"
