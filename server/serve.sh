#!/usr/bin/env bash
# serve.sh for a checkout, whose environment is set up on first use. See docs/serving.md.
exec "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../run" serve.sh "$@"
