#!/usr/bin/env bash
# Builds a program for this machine's architecture, and packs it with its licences.
# Usage: archive.sh PACKAGE FOLDER    Writes FOLDER/PACKAGE-VERSION-TARGET.tar.gz.
set -euo pipefail
package=${1:?usage: archive.sh PACKAGE FOLDER}
out=$(realpath "${2:?usage: archive.sh PACKAGE FOLDER}")
cd "$(dirname "$0")/../.."

version=$(e2e/release/version.sh)
name=$package-$version-$(rustc --print host-tuple)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# By itself, so that it has the features that `cargo install` gives it.
cargo build --release --locked --package "$package"
install -D -t "$stage/$name" "${CARGO_TARGET_DIR:-target}/release/$package"
cp LICENSE "$stage/$name/"
e2e/release/notices.sh "$package" >"$stage/$name/THIRD-PARTY"
tar --create --gzip --file "$out/$name.tar.gz" --owner=0 --group=0 --numeric-owner --mode=go=rX --directory "$stage" "$name"
