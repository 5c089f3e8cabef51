"""The Open Inference Protocol's calls. proto/diascreen/v1/inference.proto describes them."""

import json
import math
from importlib.metadata import version
from itertools import takewhile

import grpc

from edge_agent.bundle.archive import how_to_train
from edge_agent.desk import AT_ONCE, Desk
from edge_agent.errors import DiascreenError
from edge_agent.footprint import side_by_side
from edge_agent.intake.pattern import EYES, GROUPS
from edge_agent.result import NO_MODEL, Subject
from edge_agent.scans.scan import Scan
from edge_agent.scans.series import MAX_SERIES_FILES
from edge_agent.tasks import TASKS
from edge_agent.wire.limits import check_text
from edge_agent.wire.v1 import inference_pb2 as pb
from edge_agent.wire.v1.inference_pb2_grpc import GRPCInferenceServiceServicer

INPUT, OUTPUT, BYTES = "scan", "result", "BYTES"
MAX_FILES = MAX_SERIES_FILES


class InferenceService(GRPCInferenceServiceServicer):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def ServerLive(self, request: pb.ServerLiveRequest, context: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=True)

    def ServerReady(self, request: pb.ServerReadyRequest, context: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=True)  # the port opens only after the model's self-test

    def ModelReady(self, request: pb.ModelReadyRequest, context: object) -> pb.ModelReadyResponse:
        return pb.ModelReadyResponse(ready=self._version(request.name, request.version) is not None)

    def ServerMetadata(self, request: pb.ServerMetadataRequest, context: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name="diascreen", version=version("diascreen"))

    def ModelMetadata(
        self, request: pb.ModelMetadataRequest, context: grpc.ServicerContext
    ) -> pb.ModelMetadataResponse:
        tensor = pb.ModelMetadataResponse.TensorMetadata
        return pb.ModelMetadataResponse(
            name=request.name,
            versions=[self._require(request.name, request.version, context)],
            platform="diascreen_bundle",
            inputs=[tensor(name=INPUT, datatype=BYTES, shape=[-1])],
            outputs=[tensor(name=OUTPUT, datatype=BYTES, shape=[-1])],
        )

    def ModelInfer(
        self, request: pb.ModelInferRequest, context: grpc.ServicerContext
    ) -> pb.ModelInferResponse:
        task, wanted = request.model_name, request.model_version
        # A task with no model still answers, with results that say how to get one.
        lacking = task in TASKS and not wanted and task not in self._desk.screeners()
        model = NO_MODEL if lacking else self._require(task, wanted, context)
        try:
            files, subject = _scans(request), _subject(request)
            scans = takewhile(lambda _: context.is_active(), self._desk.scans(task, files))
            answers = list(side_by_side(lambda scan: self._take(scan, subject, task), scans, AT_ONCE))
        except ValueError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"Bad request: {error}.")
        except MemoryError:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "Memory is short. Send fewer or smaller scans.")
        except DiascreenError as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        response = pb.ModelInferResponse(model_name=request.model_name, model_version=model, id=request.id)
        shape = request.inputs[0].shape if len(answers) == len(files) else [len(answers)]
        output = response.outputs.add(name=OUTPUT, datatype=BYTES, shape=shape)
        if request.raw_input_contents:
            response.raw_output_contents.append(b"".join(len(a).to_bytes(4, "little") + a for a in answers))
        else:
            output.contents.bytes_contents.extend(answers)
        return response

    def _take(self, scan: Scan, subject: Subject, task: str) -> bytes:
        result = self._desk.commit(self._desk.screen(scan, subject, task))
        case = self._desk.store.cases.find(result.scan_id)  # a scan sent again may have had a second read
        return json.dumps((case or result).to_json()).encode()

    def _version(self, task: str, wanted: str) -> str | None:
        screener = self._desk.screeners().get(task)
        return screener.origin["model"] if screener and wanted in ("", screener.origin["model"]) else None

    def _require(self, task: str, wanted: str, context: grpc.ServicerContext) -> str:
        if not (found := self._version(task, wanted)):
            models = ", ".join(self._desk.screeners())
            fault = how_to_train(task) if task in TASKS and not wanted else "No such model or version."
            context.abort(grpc.StatusCode.NOT_FOUND, f"{fault} This device runs: {models}.")
        return found


def _scans(request: pb.ModelInferRequest) -> list[bytes]:
    if [(each.name, each.datatype) for each in request.inputs] != [(INPUT, BYTES)]:
        raise ValueError(f"give one input, named {INPUT!r}, of type {BYTES}")
    if any(output.name != OUTPUT for output in request.outputs):
        raise ValueError(f"the only output is {OUTPUT!r}")
    tensor = request.inputs[0]
    if len(tensor.shape) > 2 or not 0 < (count := math.prod(tensor.shape)) <= MAX_FILES:
        raise ValueError(f"a request holds a list of 1 to {MAX_FILES} files")
    scans = list(tensor.contents.bytes_contents[: count + 1])
    for raw in request.raw_input_contents:
        start = 0
        while start < len(raw) and len(scans) <= count:
            end = start + 4 + int.from_bytes(raw[start : start + 4], "little")
            if end > len(raw):
                raise ValueError("each raw element must follow its length, as four bytes, little-endian")
            scans.append(raw[start + 4 : end])
            start = end
    if len(scans) != count:
        raise ValueError("the number of scans is not what the shape says")
    return scans


def _subject(request: pb.ModelInferRequest) -> Subject:
    given = {}
    for name in GROUPS:
        if name in request.parameters:
            if not request.parameters[name].HasField("string_param"):
                raise ValueError(f"{name} must be a string")
            given[name] = request.parameters[name].string_param.strip()
            check_text(name, given[name])
    if (eye := given.get("eye", "").lower()) and eye not in EYES:
        raise ValueError("eye must be left or right")
    return Subject(
        patient_id=given.get("patient_id") or None,
        accession=given.get("accession") or None,
        eye=EYES.get(eye),
    )
