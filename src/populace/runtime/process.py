"""Settings for a process that we own (the command line, the tests). They act only before JAX is imported."""

import os

from platformdirs import user_cache_path


def cache_compiled_code() -> None:
    """Keep compiled programs on disk. The cache holds executable code, so its folder is private to the user."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = user_cache_path("populace") / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home costs only speed.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)


def limit_threads(threads: int) -> None:
    """Cap the thread pools of JAX, numba, Polars and BLAS."""
    for name in ("PJRT_NPROC", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(threads)
