#!/usr/bin/env bash
# The runs behind docs/results.md: all of them, or the steps that are named. Each resumes.
#   ./run benchmarks/results/measure.sh [STEP...]
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p runs

ask() { client evaluate --model "HuggingFaceTB/SmolLM2-$1-Instruct" --baselines copy --out "$run" "${@:2}"; }
protocol() { ask "$@" --decoding free,grammar --reuse-valid; }
tune() { client finetune --out "runs/$1" --model "$2" --data "$3" --per-label "${@:4}"; }
score() { client evaluate --baselines none --out "$run" "$@"; }
four=(atis snips conll2003 mit-restaurant)
minilm=encoder:sentence-transformers/all-MiniLM-L6-v2
mpnet=encoder:sentence-transformers/all-mpnet-base-v2
roberta=encoder:FacebookAI/roberta-base

step_savings() {
  local slice=(135M --data snips --split dev --limit 200 --formats kv)
  ask "${slice[@]}" --decoding free,grammar
  ask "${slice[@]}" --decoding grammar --reuse-valid
  ask "${slice[@]}" --shot-order shared
}
step_grouped() {
  local ask=(score --config benchmarks/results/int8.toml --data atis snips conll2003 --limit 700 --formats kv --max-tokens auto)
  "${ask[@]}" --retrieval grouped --shots 10,16
  "${ask[@]}" --shots 3
  "${ask[@]}" --retrieval fixed
  "${ask[@]}"
}
# The report has each rate. It needs a quiet machine.
step_fast() {
  score --config benchmarks/results/int8.toml --data snips --preset fast
  score --config benchmarks/results/int8.toml --data snips --formats kv
}
step_formats() {
  local ask=(client evaluate --config benchmarks/results/int8.toml --split dev --limit 100 --baselines copy --out "$run")
  "${ask[@]}" --data snips conll2003 --formats json,kv,xml,value-first,inline,bio,prose,json-records --decoding free,grounded
  "${ask[@]}" --data snips --shots 10,3 --template default --template benchmarks/results/wordings/terse.txt \
    --template benchmarks/results/wordings/guidelines.txt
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
  client evaluate --data mit-restaurant --model runs/t5-base-restaurant --decoding free,grounded --baselines copy --out "$run"
}
step_t5-small() {
  tune t5-small-restaurant google-t5/t5-small mit-restaurant 10
  tune t5-small-restaurant-1to1 google-t5/t5-small mit-restaurant 10 --negatives 1:1
  tune t5-small-conll google-t5/t5-small conll2003 100 --epochs 3
  tune t5-small-transfer runs/t5-small-conll mit-restaurant 10
  tune t5-small-movie google-t5/t5-small mit-movie 10
  client evaluate --data mit-restaurant --decoding grounded --baselines copy --out "$run" \
    --model runs/t5-small-{restaurant,restaurant-1to1,transfer}
  client evaluate --data mit-movie --decoding grounded --baselines copy --out "$run" --model runs/t5-small-movie
}
adapt() { client finetune --model HuggingFaceTB/SmolLM2-135M-Instruct --data snips "$@"; }
with_crf() { client evaluate --data snips --decoding free,grounded --baselines crf --out "$run" "$@"; }
step_lora() {
  adapt --train-size 4000 --epochs 2 --out runs/lora-4000
  with_crf --model runs/lora-4000
}
step_lora-all() {
  adapt --epochs 1 --out runs/lora-all
  with_crf --model runs/lora-all
}
step_lora-formats() {
  for format in json kv xml inline; do
    adapt --train-size 1000 --epochs 1 --format $format --out runs/lora-$format
    score --data snips --model runs/lora-$format --decoding free,grammar,grounded
  done
}
# The table "Tuned or prompted" has the rates. It needs a quiet machine.
step_lora-speed() {
  score --config benchmarks/results/lora.toml --data snips --formats kv
  score --model runs/lora-4000 --data snips
}
step_taggers() {
  score --data "${four[@]}" --systems crf,encoder
  score --data conll2003 --systems encoder:dslim/bert-base-NER
}
step_intents() {
  python benchmarks/results/intents.py accuracy "$run"
  python benchmarks/results/intents.py accuracy "$run" "$minilm"
  python benchmarks/results/intents.py rejection
}
step_few() { score --data mit-restaurant mit-movie --per-label 10 --repeats 3 --systems crf,encoder; }
step_encoders() {
  local others=encoder:google-bert/bert-base-cased,encoder:answerdotai/ModernBERT-base,encoder:FacebookAI/xlm-roberta-base
  score --data mit-restaurant conll2003 --split dev --limit 500 --per-label 10 --systems "crf,$minilm,$mpnet,$roberta,$others"
}
# Hours on a CPU. These are the encoders that plain `encoder` takes on a GPU.
step_base() {
  score --data mit-restaurant snips --systems "$mpnet"
  score --data conll2003 --systems "$roberta"
}
step_bc5cdr() { score --data bc5cdr --match offsets --systems "crf,$mpnet"; }
# PEER_PYTHON is a Python that has spaCy.
step_spacy() {
  mkdir -p runs/spacy
  for split in train dev test; do client data snips --split $split --jsonl > runs/spacy/$split.jsonl; done
  "${PEER_PYTHON:-python}" benchmarks/spacy_peer.py train runs/spacy
  "${PEER_PYTHON:-python}" benchmarks/spacy_peer.py label runs/spacy
  score --data snips --predictions spacy=runs/spacy/predictions.jsonl
}
step_curve() {
  score --config benchmarks/results/int8.toml --data snips --limit 200 --formats value-first --decoding grounded \
    --systems "copy,crf,$minilm" --train-size 20,100,500,2000 --repeats 2
}
step_curve-base() { score --data snips --limit 200 --systems "$mpnet" --train-size 20,100,500 --repeats 2; }
step_students() {
  client data mit-restaurant --split train --jsonl |
    python -c 'import json, sys; print(*(json.loads(line)["text"] for line in list(sys.stdin)[::2]), sep="\n")' \
      > runs/texts.txt
  local words=(--data mit-restaurant --per-label 10 --systems auto --unlabelled runs/texts.txt --time-budget 120)
  client select --baselines none --out "$run" "${words[@]}"
  score "${words[@]}"
}

[ $# -gt 0 ] || set -- savings grouped fast formats atis atis-dev snips conll2003 massive-fr slurp e3c wikigold dev 360m 1.7b t5-base t5-small \
  lora lora-all lora-formats lora-speed taggers intents few encoders base bc5cdr spacy curve curve-base students
for step; do
  case $step in
    taggers | spacy) run=runs/taggers ;;
    savings | grouped | fast | formats | curve | students) run=runs/$step ;;
    few | encoders | base | bc5cdr | curve-base) run=runs/$step ;;
    intents) run=runs/intents ;;
    t5-*) run=runs/t5 ;;
    lora-speed) run=runs/lora-speed ;;
    lora*) run=runs/lora ;;
    *) run=runs/paper ;;
  esac
  "step_$step"
  case $step in
    intents | lora-speed) ;;
    bc5cdr) python benchmarks/results/counts.py --match offsets "$run" ;;
    *) python benchmarks/results/counts.py "$run" ;;
  esac
done
