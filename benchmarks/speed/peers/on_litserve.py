"""LitServe, with the photo as the request's whole body, which is its cheapest way in."""

from typing import Annotated

import litserve
import models
from fastapi import Body


class Photos(litserve.LitAPI):
    def setup(self, device):
        self.network = models.load(**models.given())

    def decode_request(self, request: Annotated[bytes, Body(media_type="application/octet-stream")]):
        return request

    def predict(self, content):
        return {"output": self.network(content)}


if __name__ == "__main__":
    given = models.given()
    server = litserve.LitServer(
        Photos(), "cpu", 1, workers_per_device=given["workers"], timeout=False, fast_queue=given["fast_queue"]
    )
    server.run(
        "127.0.0.1",
        given["port"],
        num_api_servers=1,
        log_level="error",
        timeout_keep_alive=3600,
        generate_client_file=False,
    )
