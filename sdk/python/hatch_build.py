"""Builds the package `_deedbook_schema` from what the SDK shares with the Rust crates:
the ledger's .proto files, and the rules of redaction.

protoc's Python output refuses an older protobuf runtime than its own, and claims names in the
process-wide descriptor pool. So only its descriptors and type stubs are shipped.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "_deedbook_schema"
RULES = "redaction.toml"

LOADER = '''"""Generated from the ledger's .proto files."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString({descriptors!r}).file:
    _POOL.AddSerializedFile(_file.SerializeToString())


def _define(path, names):
    file = _POOL.FindFileByName(path)
    for name, message in file.message_types_by_name.items():
        names[name] = message_factory.GetMessageClass(message)
    for enum in file.enum_types_by_name.values():
        names.update((value.name, value.number) for value in enum.values)
'''


def generate(schema: Path, package: Path) -> None:
    sources = sorted(path.relative_to(schema) for path in schema.glob("deedbook/v1/*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        descriptors = Path(scratch, "descriptors")
        options = [f"-I{schema}", f"--pyi_out={scratch}", f"--descriptor_set_out={descriptors}"]
        if protoc.main(["protoc", *options, *(path.as_posix() for path in sources)]) != 0:
            raise RuntimeError(f"cannot compile the .proto files in {schema}")
        files = {"__init__.py": LOADER.format(descriptors=descriptors.read_bytes()), "py.typed": ""}
        for source in sources:
            module = f"{source.stem}_pb2"
            stub = Path(scratch, source.parent, f"{module}.pyi").read_text("utf-8")
            files[f"{module}.pyi"] = stub.replace("from deedbook.v1 ", f"from {PACKAGE} ")
            files[f"{module}.py"] = (
                f"from . import _define\n\n_define({source.as_posix()!r}, globals())\n"
            )
    for name, text in files.items():
        (package / name).write_text(text, "utf-8")


class SchemaHook(BuildHookInterface):
    def _shared(self, name: str, in_checkout: str) -> Path:
        """A source distribution carries a shared file; a checkout has it beside the Rust crates."""
        path = Path(self.root, name)
        if not path.exists():
            path = Path(self.root, in_checkout, name).resolve()
        if not path.exists():
            raise RuntimeError(f"{path} is missing: build from a whole checkout of Deedbook")
        return path

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        schema = self._shared("schema", "../../proto")
        rules = self._shared(RULES, "../rust")
        self._output = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            build_data["force_include"][str(schema)] = "schema"
            build_data["force_include"][str(rules)] = RULES
        else:
            generate(schema, Path(self._output.name))
            shutil.copy(rules, self._output.name)
            build_data["force_include"][self._output.name] = PACKAGE

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._output.cleanup()
