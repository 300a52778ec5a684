#!/bin/sh
# Runs `scope-advice wrap` with the same arguments: by default on the conf.yaml of the current folder.
# It takes the command from a release archive around this script, else from PATH, else builds it.
set -eu
top=$(dirname "$(readlink -f "$0")")/..

if [ -f "$top/scope-advice" ]; then
  exec "$top/scope-advice" wrap "$@"
elif command -v scope-advice >/dev/null; then
  exec scope-advice wrap "$@"
fi
exec cargo run --release --manifest-path "$top/Cargo.toml" -- wrap "$@"
