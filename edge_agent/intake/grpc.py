"""The gRPC listener, for programs on this machine: inference, health and reflection."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from edge_agent.desk import AT_ONCE, Desk
from edge_agent.errors import DiascreenError
from edge_agent.intake.inference import InferenceService
from edge_agent.scans import MAX_FILE_BYTES
from edge_agent.wire.v1 import inference_pb2
from edge_agent.wire.v1.inference_pb2_grpc import add_GRPCInferenceServiceServicer_to_server

MAX_CALLS = 64
GRACE_SECONDS = 10


class GrpcListener:
    """It asks for no credentials, so it listens on loopback alone."""

    def __init__(self, desk: Desk, port: int) -> None:
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_FILE_BYTES + 2**16)]
        self._server = server = grpc.server(
            ThreadPoolExecutor(AT_ONCE, "grpc"), options=options, maximum_concurrent_rpcs=MAX_CALLS
        )
        add_GRPCInferenceServiceServicer_to_server(InferenceService(desk), server)
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        pool, services = DescriptorPool(), []
        for file in (inference_pb2.DESCRIPTOR, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR):
            pool.AddSerializedFile(file.serialized_pb)
            services += [service.full_name for service in file.services_by_name.values()]
        reflection.enable_server_reflection(services, server, pool)
        for service in services:
            self._health.set(service, health_pb2.HealthCheckResponse.SERVING)
        try:
            self.address = f"127.0.0.1:{server.add_insecure_port(f'127.0.0.1:{port}')}"
        except RuntimeError as error:
            raise DiascreenError(
                f"Cannot listen for gRPC on port {port}. Give another --grpc-port."
            ) from error

    def run(self, stop: Event) -> None:
        self._server.start()
        stop.wait()
        self._health.enter_graceful_shutdown()
        self._server.stop(GRACE_SECONDS).wait(2 * GRACE_SECONDS)
