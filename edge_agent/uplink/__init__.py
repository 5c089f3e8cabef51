"""Sending the outbox to the hub, over MQTT or gRPC."""

from edge_agent.uplink.grpc import GrpcTransport
from edge_agent.uplink.mqtt import MqttTransport
from edge_agent.uplink.protocol import Connect, Transport
from edge_agent.uplink.sender import Sender

TRANSPORTS: dict[str, Connect] = {"mqtt": MqttTransport, "grpc": GrpcTransport}

__all__ = ["TRANSPORTS", "Connect", "Sender", "Transport"]
