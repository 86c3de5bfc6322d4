#!/usr/bin/env bash
# Runs the lints and the tests that need no cluster in four parts side by side, since Cargo runs one test program at a time.
# Usage: check.sh TEST... -- FLAG...    The names of the integration tests, and flags for each test program.
set -euo pipefail
cd "$(dirname "$0")/.."

others=(--lib --bins)
while [[ ${1:?usage: check.sh TEST... -- FLAG...} != -- ]]; do
  [[ $1 == stand_in || $1 == rules ]] || others+=(--test "$1")
  shift
done

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
# Every core is busy anyway, so promtool gains nothing from more threads.
export ASSAY_QUICK=1 GOMAXPROCS=1
tests=(cargo test --workspace --no-fail-fast)
"${tests[@]}" --no-run --test stand_in --test rules "${others[@]}"

# The agent's tests go first for a processor, since it takes the lack of one for a fault.
"${tests[@]}" --test stand_in "$@" >"$logs/stand_in" 2>&1 &
stand_in=$!
nice "${tests[@]}" --test rules "$@" >"$logs/rules" 2>&1 &
rules=$!
nice make drift lint >"$logs/lints" 2>&1 &
lints=$!

status=0
nice "${tests[@]}" "${others[@]}" "$@" || status=$?
wait "$rules" || status=$?
wait "$stand_in" || status=$?
wait "$lints" || status=$?
cat "$logs/rules" "$logs/stand_in" "$logs/lints"
if ((status)); then grep --no-filename '\.\.\. FAILED$' "$logs"/* || true; fi
exit "$status"
