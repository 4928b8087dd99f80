"""Fuzzes each target in a process of its own: ``python -m tests.fuzz FOLDER [seconds [targets]]``.

``FOLDER/corpus`` keeps what was learned for the next run. ``FOLDER/faults`` gets an input and a
traceback for each place that raised. Once mended, such an input belongs in ``seeds``.
"""

import logging
import shutil
import sys
import traceback
import warnings
from multiprocessing import get_context
from pathlib import Path

import atheris


def fuzz(target: str, folder: Path, seconds: str) -> None:
    from tests.fuzz.targets import SEEDS, run

    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    path, corpus = folder / f"{target}.input", folder / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)

    def test(data: bytes) -> None:
        path.write_bytes(data)
        try:
            run(target, path)
        except BaseException as error:  # a panic in Polars is no Exception
            frames = traceback.extract_tb(error.__traceback__)
            last = [it for it in frames if it.filename.startswith(str(SEEDS.parents[1]))][-1]
            name = f"{target}-{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            fault = folder / "faults" / name
            if not fault.exists() or len(data) < fault.stat().st_size:
                fault.write_bytes(data)
                fault.with_suffix(".txt").write_text(traceback.format_exc())

    flags = [f"-max_total_time={seconds}", "-max_len=1000", "-timeout=20", "-verbosity=0"]
    flags += [f"-artifact_prefix={folder}/faults/{target}-", "-print_final_stats=1"]
    flags += [f"-dict={SEEDS.parent / 'words.dict'}", "-detect_leaks=0"]
    atheris.Setup([target, *flags, str(corpus), str(SEEDS / target)], test)
    atheris.Fuzz()


def main(folder: Path, seconds: str = "20", *targets: str) -> int:
    with atheris.instrument_imports(include=["hierfast"]):
        from tests.fuzz.targets import TARGETS

    shutil.rmtree(faults := folder / "faults", ignore_errors=True)
    faults.mkdir(parents=True)
    crashed = []
    for target in targets or TARGETS:
        print(f"Fuzzing {target}", flush=True)
        process = get_context("fork").Process(target=fuzz, args=(target, folder, seconds))
        process.start()
        process.join()
        crashed += [f"{target} crashed"] * bool(process.exitcode)
    found = [*crashed, *sorted(faults.glob("*.txt"))]
    print(*found or ["No faults."], sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
