"""What sends a device its scans, and remembers which it accepted. Every scan is of a patient of its own."""

import json
import random
from functools import cache
from threading import Event, Thread

import grpc

from cloud_trainer.demo.synthetic import paint
from edge_agent.wire.v1.inference_pb2 import ModelInferRequest
from edge_agent.wire.v1.inference_pb2_grpc import GRPCInferenceServiceStub

PHOTO_EVERY = 20
TURN_SECONDS = 0.25


class Camera:
    """Photos go into the watched folder, and tables of clinical values to the gRPC listener."""

    def __init__(self, device, seed):
        self.wanted = self.taken = self.turned_away = 0
        self.per_turn = 1
        self.accepted = {}
        """By patient: the device's answer, or None for a photo, which gets none."""
        self._device, self._chance, self._stop = device, random.Random(f"{seed} {device.name}"), Event()
        retries = [(f"grpc.{name}_reconnect_backoff_ms", 200) for name in ("initial", "max")]
        self._channel = grpc.insecure_channel(f"127.0.0.1:{device.port}", retries)
        self._thread = Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(90)
        self._channel.close()

    @property
    def idle(self):
        return len(self.accepted) == self.wanted

    def screen(self, table):
        request = ModelInferRequest(model_name="heart-risk")
        request.inputs.add(name="scan", datatype="BYTES", shape=[1]).contents.bytes_contents.append(table)
        answer = GRPCInferenceServiceStub(self._channel).ModelInfer(request, timeout=60)
        return [json.loads(one) for one in answer.outputs[0].contents.bytes_contents]

    def table(self, patients):
        draw = self._chance.randint
        rows = (
            f"{patient},{draw(35, 80)},{draw(0, 1)},{draw(1, 4)},{draw(100, 180)},{draw(150, 350)},"
            f"{draw(90, 190)},{draw(0, 1)},{draw(0, 40) / 10}"
            for patient in patients
        )
        return "\n".join(["patient_id,age,sex,cp,trestbps,chol,thalach,exang,oldpeak", *rows, ""]).encode()

    def _run(self):
        while not self._stop.wait(TURN_SECONDS):
            first, self.taken = self.taken, min(self.wanted, self.taken + self.per_turn)
            patients = []
            for number in range(first, self.taken):
                patient = f"{self._device.name}-{number}"
                if number % PHOTO_EVERY:
                    patients.append(patient)
                else:
                    (self._device.watched / f"{patient}_left.jpg").write_bytes(
                        _photo(number // PHOTO_EVERY % 5)
                    )
                    self.accepted[patient] = None
            if patients:
                self._insist(self.table(patients))

    def _insist(self, table):
        while not self._stop.is_set():
            try:
                self.accepted.update({answer["patient_id"]: answer for answer in self.screen(table)})
                return
            except grpc.RpcError:
                self.turned_away += 1
                self._stop.wait(TURN_SECONDS)


@cache
def _photo(grade):
    return paint(grade, 1000 + grade)
