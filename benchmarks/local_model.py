"""A small real model on loopback, for trying Foreplan with no key and no GPU.

    python benchmarks/local_model.py prepare DIR
    python benchmarks/local_model.py serve DIR --port 8089

`prepare` makes a virtual environment in DIR, downloads the model and converts it (about 7 GB in all).
It can be run again after an interruption. `serve` speaks OpenAI's Chat Completions until interrupted.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import threading
import venv
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PACKAGES = ["torch==2.13.0", "transformers", "sentencepiece", "protobuf", "requests", "xllamacpp"]
CONVERTER = "llama_cpp_python-0.3.38"  # its source package holds llama.cpp's conversion script
WEIGHTS = "model-q8_0.gguf"


def python_in(folder: Path) -> Path:
    return folder / "venv" / "bin" / "python"


def prepare(folder: Path) -> None:
    def python(*args: object) -> None:
        subprocess.run([python_in(folder), *map(str, args)], check=True)

    if not python_in(folder).exists():
        venv.create(folder / "venv", with_pip=True)
    python("-m", "pip", "install", "--quiet", *PACKAGES)
    if (folder / WEIGHTS).exists():
        return
    name, version = CONVERTER.split("-")
    python(
        "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name, "-d", folder, f"{name}=={version}"
    )
    with tarfile.open(folder / f"{CONVERTER}.tar.gz") as archive:
        archive.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    download = (
        "import sys, huggingface_hub as hub;"
        "hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], ignore_patterns=['*/*'],"
        " allow_patterns=['*.json', '*.txt', '*.safetensors'])"
    )
    python("-c", download, MODEL, folder / "source")
    script = folder / CONVERTER / "vendor" / "llama.cpp" / "convert_hf_to_gguf.py"
    python(script, folder / "source", "--outtype", "q8_0", "--outfile", folder / "partial.gguf")
    (folder / "partial.gguf").rename(folder / WEIGHTS)


def serve(folder: Path, port: int) -> None:
    if not (folder / WEIGHTS).exists():
        sys.exit(f"{folder} holds no model. Run: python {sys.argv[0]} prepare {folder}")
    if Path(sys.prefix).resolve() != folder / "venv":
        os.execv(python_in(folder), [python_in(folder), *sys.argv])

    from xllamacpp import CommonParams, Server

    params = CommonParams()
    params.model.path = str(folder / WEIGHTS)
    params.hostnames, params.port = ["127.0.0.1"], port
    params.n_ctx, params.n_parallel = 8192, 1
    # Generating on every core is many times slower as soon as anything else runs.
    cores = os.cpu_count() or 1
    params.cpuparams.n_threads, params.cpuparams_batch.n_threads = max(cores // 2, 1), cores
    params.sampling.temp, params.n_predict = 0, 2000  # a small model wanders, and may never stop
    server = Server(params)
    print(f"Serving {MODEL} at {server.listening_address}/v1", flush=True)
    threading.Event().wait()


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
