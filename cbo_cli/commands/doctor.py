"""`cbo doctor`: what this installation runs on."""

import platform

from cbo_cli.runtime import cache_directory, enable_compilation_cache
from cbo_cli.terminal.output import AsJson, Seed, emit, table
from core.errors import RunError

_LIBRARIES = ("cbo", "jax", "jaxlib", "dm-haiku", "optax", "numpy", "scipy", "pandas")
_EXTRAS = ("botorch", "baybe", "torch", "optuna", "openai", "rdkit", "gymnasium", "tensorboardX")


def doctor(as_json: AsJson = False, seed: Seed = 0) -> None:
    """Show the versions, the devices that JAX finds, and the cache.

    Example:
        cbo doctor --json
    """
    writable = enable_compilation_cache()
    versions = {"python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES + _EXTRAS}
    devices = _devices()
    directory = cache_directory()
    size = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    cache = {"directory": directory, "writable": writable, "bytes": size}
    emit(
        as_json,
        {"platform": platform.platform(), "versions": versions, "devices": devices, "cache": cache},
        table(
            f"Versions on {platform.platform()}",
            ["Package", "Version"],
            [(name, version or "not installed") for name, version in versions.items()],
        ),
        table("Devices", ["Id", "Platform", "Kind"], [list(device.values()) for device in devices]),
        table("Cache", ["Folder", "Writable", "MB"], [(directory, "yes" if writable else "no", size / 1e6)]),
    )


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _devices() -> list[dict[str, object]]:
    import jax

    try:
        devices = jax.devices()
    except RuntimeError as error:
        raise RunError(f"JAX cannot start: {error} Set JAX_PLATFORMS=cpu to run on the CPU.") from error
    return [{"id": device.id, "platform": device.platform, "kind": device.device_kind} for device in devices]
