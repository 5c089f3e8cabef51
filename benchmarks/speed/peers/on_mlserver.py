"""MLServer, which takes the same gRPC request as the agent."""

import json

import mlserver
import models
from mlserver.types import InferenceResponse, ResponseOutput


class Photos(mlserver.MLModel):
    async def load(self):
        self.network = models.load(**models.given())
        return True

    async def predict(self, payload):
        answer = json.dumps({"output": self.network(payload.inputs[0].data[0])}).encode()
        output = ResponseOutput(name="result", shape=[1], datatype="BYTES", data=[answer])
        return InferenceResponse(model_name=self.name, outputs=[output])
