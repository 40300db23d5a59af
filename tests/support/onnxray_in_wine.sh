#!/bin/sh
exec wine "$(dirname "$0")/../../build/windows/onnxray.exe" "$@"
