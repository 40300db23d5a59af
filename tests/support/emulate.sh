#!/usr/bin/env bash
# Runs a command where programs for another platform can be started.
# Usage: emulate.sh windows|arm64 COMMAND...
set -euo pipefail
platform=$1
shift

if [ "$platform" = windows ]; then
  WINEPREFIX=$(cd "$(dirname "$0")/../.." && pwd)/build/wine
  # Wine reads file names and arguments in the locale's encoding.
  export WINEPREFIX WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
  mkdir -p "$WINEPREFIX"
  # A server that stays saves seconds at each start, and its services then hold no test's pipes.
  wineserver --kill || true
  wineserver --wait
  wineserver --persistent
  trap 'wineserver --kill' EXIT
  wineboot >/dev/null 2>&1 </dev/null
  "$@"
  exit
fi

# The command starts its worker, so the kernel itself must hand arm64 programs to qemu.
# With qemu's default processor, which has SME, ONNX Runtime's int8 products are wrong.
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=${QEMU_CPU:-neoverse-n1}
formats=/proc/sys/fs/binfmt_misc
if [ "$(uname -m)" = aarch64 ] || [ -e $formats/qemu-aarch64 ]; then exec "$@"; fi
# Since Linux 6.7, a user namespace can have formats of its own, which leaves the machine as it is.
# The bytes are ELF's field for the processor.
rule=":qemu-aarch64:M:18:\\xb7\\x00::$(command -v qemu-aarch64):"
# shellcheck disable=SC2016
exec unshare --map-root-user --mount sh -ec '
  mount -t binfmt_misc none "$0" || { echo "please install qemu-user-binfmt" >&2; exit 1; }
  printf %s "$1" >"$0/register"
  shift
  exec "$@"' $formats "$rule" "$@"
