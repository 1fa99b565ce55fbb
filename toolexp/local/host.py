"""The child process that holds llama.cpp: its logs, signal handlers and memory stay out of ours.

It reads a weights path, a context size and a key on standard input, prints its address, and
lives until that input closes, which happens however the parent ends.
"""

import json
import os
import sys

import xllamacpp as llama


def serve(weights: str, context: int, key: str) -> llama.Server:
    """Start the server. These settings shape replies: see `catalog.VERSION`."""
    params = llama.CommonParams()
    params.model.path = weights
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    params.n_ctx, params.ctx_shift, params.fit_params = context, False, False
    params.n_parallel, params.n_gpu_layers, params.warmup = 1, 0, False
    params.cache_ram_mib = params.n_ctx_checkpoints = 0  # `Server` alone decides what is reused
    params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    threads = int(os.environ.get("TOOLEXP_THREADS") or cores or 1)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.verbosity = 1
    # Calls repeat their markup, so guess three tokens from wherever the last two were seen.
    params.speculative.types = [llama.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 2, 3
    return llama.Server(params)


if __name__ == "__main__":
    server = serve(*json.loads(input()))
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # an orderly shutdown would first finish the batch in hand
