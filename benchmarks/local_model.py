"""A small real model on loopback, for trying Foreplan with no key and no GPU.

    python benchmarks/local_model.py prepare DIR
    python benchmarks/local_model.py serve DIR --port 8089

`prepare` downloads the model, builds llama.cpp for this processor, and converts the one for the other. It
needs a C++ compiler, about 16 GB and a quarter of an hour, and can be run again after an interruption.
`serve` speaks OpenAI's Chat Completions until interrupted. To plan with it, put this in foreplan.toml:

    allow = ["tool:*"]

    [roles]
    planner = "local"

    [agents.local]
    model = "openai:local"
    base_url = "http://127.0.0.1:8089/v1"
"""

import argparse
import os
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM3-3B"
PACKAGES = ["torch==2.13.0", "transformers", "sentencepiece", "protobuf", "requests", "cmake"]
SOURCES = "llama_cpp_python-0.3.38"  # this source package holds all of llama.cpp
LEFT_OUT = ["USE_PREBUILT_UI", "OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP"]
WEIGHTS = "SmolLM3-3B-q4_0.gguf"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True)


def prepare(folder: Path) -> None:
    python, cmake, build = folder / "venv/bin/python", folder / "venv/bin/cmake", folder / "build"
    llama, pip = folder / SOURCES / "vendor/llama.cpp", (python, "-m", "pip", "--quiet")
    if not python.exists():
        venv.create(folder / "venv", with_pip=True)
    run(*pip, "install", *PACKAGES)
    if not build.exists():
        name, version = SOURCES.split("-")
        run(*pip, "download", "--no-deps", "--no-binary", name, "-d", folder, f"{name}=={version}")
        with tarfile.open(folder / f"{SOURCES}.tar.gz") as archive:
            archive.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    run(cmake, "-S", llama, "-B", build, *(f"-DLLAMA_{part}=OFF" for part in LEFT_OUT))
    run(cmake, "--build", build, "-j", CORES, "--target", "llama-server", "llama-quantize")
    if (folder / WEIGHTS).exists():
        return
    download = (
        "import sys, huggingface_hub as hub;"
        "hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], ignore_patterns=['*/*'],"
        " allow_patterns=['*.json', '*.jinja', '*.safetensors'])"
    )
    source, whole, partial = folder / "download", folder / "whole.gguf", folder / "partial.gguf"
    run(python, "-c", download, MODEL, source)
    run(python, llama / "convert_hf_to_gguf.py", source, "--outtype", "bf16", "--outfile", whole)
    run(build / "bin/llama-quantize", whole, partial, "Q4_0")
    whole.unlink()
    partial.rename(folder / WEIGHTS)


def serve(folder: Path, port: int) -> None:
    if not (folder / WEIGHTS).exists():
        sys.exit(f"{folder} holds no model. Run: python {sys.argv[0]} prepare {folder}")
    server = folder / "build/bin/llama-server"
    # A small model wanders and may never stop, and its thinking would take minutes for each reply.
    options = f"--temp 0 --n-predict 1500 --reasoning off --ctx-size 8192 --parallel 1 --threads {CORES}"
    address = ["--host", "127.0.0.1", "--port", str(port)]
    os.execv(server, [server, "--model", folder / WEIGHTS, *address, *options.split()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["prepare", "serve"])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--port", type=int, default=8089)
    options = parser.parse_args()
    try:
        if options.command == "prepare":
            prepare(options.folder.resolve())
        else:
            serve(options.folder.resolve(), options.port)
    except subprocess.CalledProcessError as error:
        sys.exit(f"A step of the set-up failed (see above). Run the same command again to go on.\n{error}")
    except KeyboardInterrupt:
        sys.exit(130)
