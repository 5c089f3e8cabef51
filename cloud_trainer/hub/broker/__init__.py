"""MQTT: the embedded broker (amqtt, with the checks and limits that it lacks), or a relay from Mosquitto."""

from cloud_trainer.hub.broker.relay import Relay
from cloud_trainer.hub.broker.sessions import DeviceBroker

__all__ = ["DeviceBroker", "Relay"]
