"""Runs in OpenVINO GenAI's environment: MODEL_FOLDER BODIES_FILE PROPERTIES. Prints its results."""

import json
import sys
import time
from pathlib import Path

import openvino_genai as genai

folder, bodies = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
scheduler = genai.SchedulerConfig()
scheduler.enable_prefix_caching, scheduler.cache_size, scheduler.max_num_batched_tokens = True, 2, 512
pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", json.loads(sys.argv[3]))
tokenizer = pipeline.get_tokenizer()
greedy = pipeline.get_config()
greedy.do_sample, greedy.apply_chat_template, greedy.max_new_tokens = False, False, 2
pipeline.generate(["Hi"], [greedy])

greedy.max_new_tokens = bodies[0]["max_tokens"]
start = time.perf_counter()
texts = [tokenizer.apply_chat_template(body["messages"], True) for body in bodies]
prompts = [tokenizer.encode(text, add_special_tokens=False).input_ids for text in texts]
results = pipeline.generate(prompts, [greedy] * len(prompts))
seconds = time.perf_counter() - start
usages = [
    {"prompt_tokens": prompt.get_shape()[1], "completion_tokens": len(result.m_generation_ids[0])}
    for prompt, result in zip(prompts, results, strict=True)
]
replies = [tokenizer.decode(result.m_generation_ids[0]) for result in results]
print(json.dumps([seconds, usages, replies]))
