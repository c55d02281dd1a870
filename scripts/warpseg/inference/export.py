"""A run as an ONNX model."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from warpseg.errors import InputError
from warpseg.outputs import OutputFolder
from warpseg.runs.model import read_model
from warpseg.runs.network import load_network


def export_onnx(run: Path, file: Path, trust: bool = False) -> list[Path]:
    """Writes the network, from patches to logits, and beside it the classes and the preparation of its input."""
    if file.suffix.lower() != ".onnx":
        raise InputError(f"{file}: does not end in .onnx. Give a file name that does.")
    folder, description_file = OutputFolder(file.parent), f"{file.name}.json"
    folder.claim([file.name, description_file])
    model = read_model(run)
    network = load_network(run, model, trust)
    patches = torch.zeros(2, len(model.preparation.channels), *model.preparation.patch)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=FutureWarning):
        network(patches)  # works out the windows, which are then constants
        names: dict[str, Any] = {"input_names": ["image"], "output_names": ["logits"], "dynamic_shapes": [{0: "batch"}]}
        try:
            program: Any = torch.onnx.export(network, (patches,), verbose=False, **names)
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"{run}: torch cannot export {model.network} with a free batch size.") from error
    proto = program.model_proto
    for node in proto.graph.node:  # stack traces, with this computer's paths
        del node.metadata_props[:]
    description = {key: value for key, value in model.to_json().items() if key in ("format", "classes", "preparation")}
    proto.metadata_props.add(key="warpseg", value=json.dumps(description))
    return [folder.write(file.name, proto.SerializeToString()), folder.write_json(description_file, description)]
