# kubectl apply --kustomize deploy/hub. docs/scale.md gives the steps, and the two secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
configMapGenerator:
  - name: hub-config
    files: [config.toml]
  - name: mosquitto-config
    files: [mosquitto.conf, acl]
images:
  - name: diascreen-hub
    newName: registry.example.org/diascreen-hub
