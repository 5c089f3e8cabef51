"""MQTT topics. A subscriber never sees the publisher's certificate, so the topic names the device."""


def batches(device: str) -> str:
    return f"diascreen/v1/devices/{device}/batches"


def receipts(device: str) -> str:
    return f"diascreen/v1/devices/{device}/receipts"


def device_of(topic: str) -> str:
    return topic.split("/")[3]
