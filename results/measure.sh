#!/usr/bin/env bash
# The runs behind docs/results.md: all of them, or the steps that are named. Each resumes.
#   ./run results/measure.sh [STEP...]
set -euo pipefail
cd "$(dirname "$0")/.."

ask() { client evaluate --model "HuggingFaceTB/SmolLM2-$1-Instruct" --out "$run" "${@:2}"; }
protocol() { ask "$@" --decoding free,grammar --reuse-valid; }
tune() { client finetune --out "runs/$1" --model "$2" --data "$3" --per-label "${@:4}"; }

step_preset() {
  ask 135M --data atis snips --preset best
  ask 135M --data conll2003 massive-fr --limit 300 --formats kv --preset best
  ask 360M --data snips --limit 200 --formats kv --preset best
}
step_parts() {
  local slice=(135M --data snips --split dev --limit 200)
  ask "${slice[@]}" --formats kv --decoding free,grammar,grounded
  ask "${slice[@]}" --formats kv --decoding grammar,grounded --reuse-valid
  ask "${slice[@]}" --formats kv --shot-order shared
  ask "${slice[@]}" --formats value-first --decoding grounded --retrieval bm25,cover --preset best
}
step_formats() {
  local ask=(client evaluate --config results/int8.toml --split dev --limit "${SENTENCES:-64}" --baselines copy --out "$run")
  "${ask[@]}" --data snips conll2003 --formats json,kv,xml,value-first,inline,bio,prose,json-records --decoding free,grounded
  "${ask[@]}" --data snips --shots 10,3 --template default --template results/wordings/terse.txt \
    --template results/wordings/guidelines.txt
}
step_atis() { protocol 135M --data atis; }
step_atis-dev() {
  for order in nearest-last nearest-first; do ask 135M --data atis --split dev --limit 200 --formats kv --shot-order $order; done
}
step_snips() { protocol 135M --data snips; }
step_conll2003() { protocol 135M --data conll2003 --limit 300; }
step_massive-fr() { protocol 135M --data massive-fr --limit 300; }
step_slurp() { protocol 135M --data slurp-standin --limit 300; }
step_e3c() { protocol 135M --data e3c --limit 300; }
step_wikigold() {
  # Its test split has only 178 sentences.
  for split in test dev; do protocol 135M --data wikigold --keep-labels PER,LOC,ORG --split $split; done
}
step_dev() { ask 135M --data snips slurp-standin massive-fr --split dev --limit 300; }
step_360m() { protocol 360M --data snips conll2003 --limit 200; }
step_1.7b() { protocol 1.7B --data snips --limit 100; }
step_t5-base() {
  tune t5-base-restaurant google-t5/t5-base mit-restaurant 10
  client evaluate --data mit-restaurant --model runs/t5-base-restaurant --decoding free,grounded --out "$run"
}
step_t5-small() {
  tune t5-small-restaurant google-t5/t5-small mit-restaurant 10
  tune t5-small-restaurant-1to1 google-t5/t5-small mit-restaurant 10 --negatives 1:1
  tune t5-small-conll google-t5/t5-small conll2003 100 --epochs 3
  tune t5-small-transfer runs/t5-small-conll mit-restaurant 10
  tune t5-small-movie google-t5/t5-small mit-movie 10
  client evaluate --data mit-restaurant --decoding grounded --out "$run" \
    --model runs/t5-small-{restaurant,restaurant-1to1,transfer}
  client evaluate --data mit-movie --decoding grounded --out "$run" --model runs/t5-small-movie
}

[ $# -gt 0 ] || set -- preset parts formats atis atis-dev snips conll2003 massive-fr slurp e3c wikigold dev 360m 1.7b t5-base t5-small
for step; do
  case $step in
    preset | parts) run=runs/preset ;;
    formats) run=runs/formats ;;
    t5-*) run=runs/t5 ;;
    *) run=runs/paper ;;
  esac
  "step_$step"
  python results/counts.py "$run"
done
