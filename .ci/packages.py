"""Checks that each package holds its committed files, no others, and the metadata of a release.

`.ci/install` runs it as: packages.py REPOSITORY CRATES_FOLDER DIST_FOLDER
"""

import email
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import tomllib

Files = dict[str, bytes]

PAPERS = ["README.md", "LICENSE-MIT", "LICENSE-APACHE"]
CRATES = {
    "deedbook": (".", ["src"]),
    "deedbook-proto": ("proto", ["src", "schema", "build.rs"]),
    "deedbook-query": ("query", ["src"]),
    "deedbook-store": ("store", ["src"]),
    "deedbook-cluster": ("store/cluster", ["src"]),
    "deedbook-sdk": ("sdk/rust", ["src", "build.rs", "redaction.toml"]),
    "deedbook-capture": ("capture", ["src"]),
}
MADE_BY_CARGO = ["Cargo.toml", "Cargo.toml.orig", "Cargo.lock", ".cargo_vcs_info.json"]
CRATE_FIELDS = ["description", "license", "readme", "rust-version", "keywords", "categories"]
WHEEL_FIELDS = ["Summary", "License-Expression", "Requires-Python", "Keywords", "Classifier"]


def require(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(f"error: {otherwise}")


def committed(folder: Path, paths: list[str], prefix: str = "") -> Files:
    listing = ["git", "ls-files", "-z", "--error-unmatch", *paths]
    names = subprocess.check_output(listing, cwd=folder, text=True).split("\0")[:-1]
    return {prefix + name: (folder / name).read_bytes() for name in names}


def untar(path: Path) -> Files:
    with tarfile.open(path) as archive:
        return {it.name.partition("/")[2]: archive.extractfile(it).read() for it in archive}


def compare(package: Path, found: Files, wanted: Files, generated: list[str]) -> None:
    names = {*wanted, *generated}
    require(names <= found.keys(), f"{package.name} lacks {sorted(names - found.keys())}")
    require(found.keys() <= names, f"{package.name} has stray {sorted(found.keys() - names)}")
    for name, content in wanted.items():
        require(found[name] == content, f"{package.name} has another {name}")
    print(f"{package.name}: {len(found)} files, {package.stat().st_size // 1024} KiB")


def check_crates(repository: Path, crates: Path, version: str) -> None:
    for name, (folder, sources) in CRATES.items():
        path = crates / f"{name}-{version}.crate"
        found, wanted = untar(path), committed(repository / folder, sources + PAPERS)
        compare(path, found, wanted | committed(repository, PAPERS[1:]), MADE_BY_CARGO)
        package = tomllib.loads(found["Cargo.toml"].decode())["package"]
        for field in CRATE_FIELDS:
            require(package.get(field), f"{path.name} has no {field}")


def check_sdk(repository: Path, dist: Path, version: str) -> None:
    sdk, licences = repository / "sdk/python", committed(repository, PAPERS[1:])
    schema = committed(repository / "proto", ["schema"])
    rules = committed(repository / "sdk/rust", ["redaction.toml"])
    path = dist / f"deedbook-{version}.tar.gz"
    sources = committed(sdk, ["src", "hatch_build.py", "pyproject.toml", "README.md"])
    compare(path, untar(path), sources | schema | rules | licences, ["PKG-INFO", ".gitignore"])

    path, info = dist / f"deedbook-{version}-py3-none-any.whl", f"deedbook-{version}.dist-info"
    with zipfile.ZipFile(path) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    modules = [f"{Path(name).stem}_pb2.{ending}" for name in schema for ending in ("py", "pyi")]
    generated = [f"_deedbook_schema/{name}" for name in ("__init__.py", "py.typed", *modules)]
    generated += [f"{info}/{name}" for name in ("METADATA", "WHEEL", "RECORD")]
    papers = {f"{info}/licenses/{name}": text for name, text in licences.items()}
    rules = committed(repository / "sdk/rust", ["redaction.toml"], "_deedbook_schema/")
    compare(path, found, committed(sdk / "src", ["deedbook"]) | rules | papers, generated)
    metadata = email.message_from_string(found[f"{info}/METADATA"].decode())
    for field in WHEEL_FIELDS:
        require(metadata[field], f"{path.name} has no {field}")
    require(metadata.get_payload() == sources["README.md"].decode(), f"{path.name} has no README")


def main(repository: Path, crates: Path, dist: Path) -> None:
    workspace = tomllib.loads((repository / "Cargo.toml").read_text())["workspace"]
    check_crates(repository, crates, workspace["package"]["version"])
    check_sdk(repository, dist, workspace["package"]["version"])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
