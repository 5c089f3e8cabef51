"""The embedded MQTT broker: amqtt, with the checks and limits that it lacks."""

from cloud_trainer.hub.broker.sessions import DeviceBroker

__all__ = ["DeviceBroker"]
