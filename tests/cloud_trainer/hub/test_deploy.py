"""The Compose file and the Kubernetes manifests, as far as they can be checked without an engine."""

import os
import re
import subprocess
from pathlib import PurePath

import kubernetes_validate
import yaml

from cloud_trainer.hub.settings import HubSettings
from edge_agent.config import load_settings
from tests.cloud_trainer.hub.servers import DEPLOY
from tests.commands import system_program

SETTINGS = load_settings(HubSettings, DEPLOY / "config.toml")
BROKER = (DEPLOY / "mosquitto.conf").read_text()
BROKER_KEYS = set(re.findall(r"/mosquitto/keys/(\S+)", BROKER))


def test_compose_accepts_its_file_and_publishes_only_the_clinics_ports():
    command = [system_program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--quiet"]
    subprocess.run(command, env=os.environ | {"KEY_OWNER": "1:1", "PGPASSWORD": "x"}, check=True, timeout=120)
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    published = {port.rsplit(":", 1)[0] for service in services.values() for port in service.get("ports", [])}
    assert published == {f"{SETTINGS.grpc_port}", f"{SETTINGS.mqtt_port}", f"127.0.0.1:{SETTINGS.web_port}"}
    mounted = {PurePath(volume.split(":")[0]).name for volume in services[SETTINGS.broker]["volumes"]}
    assert mounted == BROKER_KEYS | {"mosquitto.conf", "acl"}


def test_the_manifests_fit_kubernetes_schema_and_the_hubs_settings(state):
    objects = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    for one in objects:
        kubernetes_validate.validate(one, "1.33", strict=True)
    spec = {(one["kind"], one["metadata"]["name"]): one["spec"] for one in objects}
    pods = [one["spec"]["template"]["spec"] for one in objects if one["kind"] == "Deployment"]
    named = {
        port["name"]: port["containerPort"] for pod in pods[:2] for port in pod["containers"][0]["ports"]
    }
    for service, ports in (
        ("diascreen", [SETTINGS.grpc_port, SETTINGS.mqtt_port]),
        (SETTINGS.broker, [SETTINGS.broker_port]),
        ("dashboard", [SETTINGS.web_port]),
    ):
        routes = spec["Service", service]["ports"]
        assert (
            [route["port"] for route in routes] == [named[route["targetPort"]] for route in routes] == ports
        )
    assert re.findall(r"(?m)^listener (\d+)", BROKER) == [f"{SETTINGS.mqtt_port}", f"{SETTINGS.broker_port}"]
    given = {item["key"] for item in pods[1]["volumes"][1]["secret"]["items"]}
    assert given == BROKER_KEYS < {file.name for file in state.keys.files()}


def test_both_retrain_on_a_schedule_with_the_hubs_own_home_and_credentials():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    objects = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    pods = {
        o["metadata"]["name"]: o["spec"]["template"]["spec"] for o in objects if o["kind"] == "Deployment"
    }
    containers = {name: pod | pod["containers"][0] for name, pod in pods.items()}
    for parts, same in ((services, ["environment", "user"]), (containers, ["envFrom", "volumeMounts"])):
        assert all(parts["retrain"][name] == parts["hub"][name] for name in ("image", "volumes", *same))
    assert services["retrain"]["command"] == containers["retrain"]["args"] == ["retrain", "--every", "24"]
