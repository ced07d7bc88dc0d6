"""What each crate may depend on."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rust_syntax import Module

# By folder. A crate names only those above it, so the table itself has no circle.
MAY_IMPORT = {
    "nvtx-headers": "",
    "protocol": "nvtx-headers",
    "settings": "protocol",
    "devices": "",
    "store": "protocol settings",
    "injection": "nvtx-headers protocol settings devices store",
    "trace": "protocol settings store",
    "analysis": "trace settings",
    "capture": "store settings trace",
    "viewer": "nvtx-headers protocol settings devices store trace analysis capture",
}
# People record on a cluster and read the trace on a laptop, so these build on any system.
PORTABLE = {"protocol", "settings", "trace", "analysis"}
UNIX_CRATES = {"libc", "nix", "rustix"}
UNIX_MODULES_OF_STD_OS = {"unix", "linux", "fd"}


@dataclass(frozen=True)
class Crate:
    folder: str
    # The folders of this project's crates that it depends on, and the names of the others.
    own_dependencies: set[str]
    outside_dependencies: set[str]


def read_manifest(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "Cargo.toml").read_text(encoding="utf-8"))


def read_crate(root: Path, folder: Path, inherited: dict[str, Any]) -> Crate:
    manifest = read_manifest(folder)
    crate = Crate(folder.relative_to(root).as_posix(), set(), set())
    for section in (manifest, *manifest.get("target", {}).values()):
        for name, dependency in section.get("dependencies", {}).items():
            base = folder
            if isinstance(dependency, dict) and dependency.get("workspace"):
                base, dependency = root, inherited.get(name, {})
            details = dependency if isinstance(dependency, dict) else {}
            if "path" in details:
                path = (base / details["path"]).resolve()
                crate.own_dependencies.add(path.relative_to(root).as_posix())
            else:
                crate.outside_dependencies.add(details.get("package", name))
    return crate


def product_crates(root: Path) -> Iterator[Crate]:
    workspace = read_manifest(root)["workspace"]
    # Cargo also takes in a crate that is not listed, if a member depends on it.
    folders = {manifest.parent for manifest in root.glob("*/Cargo.toml")}
    folders.update(folder for member in workspace["members"] for folder in root.glob(member))
    folders -= {root / excluded for excluded in workspace.get("exclude", [])}
    for folder in sorted(folders):
        if folder.relative_to(root).parts[0] != "tests":
            yield read_crate(root, folder, workspace.get("dependencies", {}))


def forbidden_dependencies(crate: Crate) -> Iterator[str]:
    manifest = f"{crate.folder}/Cargo.toml"
    if crate.folder not in MAY_IMPORT:
        yield f"{manifest}: the crate is missing from MAY_IMPORT in tests/lint/crates.py"
        return
    for other in sorted(crate.own_dependencies.difference(MAY_IMPORT[crate.folder].split())):
        yield f"{manifest}: {crate.folder} may not import {other}"
    if crate.folder in PORTABLE:
        for other in sorted(crate.outside_dependencies & UNIX_CRATES):
            yield f"{manifest}: {crate.folder} may name no Unix interface: {other}"


def is_unix(segments: tuple[str, ...]) -> bool:
    first, *rest = segments[1:] if segments[:2] == ("std", "os") else segments
    return bool(rest) and (
        first in UNIX_CRATES or first == "os" and rest[0] in UNIX_MODULES_OF_STD_OS
    )


def unix_interfaces(crate: Crate, tree: Module) -> Iterator[str]:
    if crate.folder in PORTABLE:
        for module in tree.walk():
            for path in [*(use.path for use in module.uses), *module.mentions]:
                if is_unix(path.segments):
                    place = f"{module.file}:{path.line}"
                    yield f"{place}: {crate.folder} may name no Unix interface: {path}"
