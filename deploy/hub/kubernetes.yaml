# Two hub replicas, Mosquitto and retraining. Bring PostgreSQL and S3, and name them in config.toml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hub
spec:
  replicas: 2
  selector:
    matchLabels: {app: diascreen, component: hub}
  template:
    metadata:
      labels: {app: diascreen, component: hub}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: hub
          image: diascreen-hub:0.1.0
          envFrom:
            - secretRef: {name: hub-credentials}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: web, containerPort: 8443}
          # The kubelet's gRPC probe cannot present a certificate.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /hub}
            - {name: keys, mountPath: /hub/keys, readOnly: true}
            - {name: config, mountPath: /hub/config.toml, subPath: config.toml}
      volumes:
        - {name: home, emptyDir: {}}
        - name: keys
          secret: {secretName: hub-keys, defaultMode: 0440}
        - name: config
          configMap: {name: hub-config}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mosquitto
spec:
  replicas: 1 # brokers do not share subscriptions, and devices keep what a restart drops
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: diascreen, component: mosquitto}
  template:
    metadata:
      labels: {app: diascreen, component: mosquitto}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1883, runAsGroup: 1883, fsGroup: 1883}
      containers:
        - name: mosquitto
          image: eclipse-mosquitto:2.0
          ports:
            - {name: mqtt, containerPort: 8883}
            - {name: replicas, containerPort: 8884}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /mosquitto/config}
            - {name: keys, mountPath: /mosquitto/keys, readOnly: true}
      volumes:
        - name: config
          configMap: {name: mosquitto-config}
        - name: keys
          secret:
            secretName: hub-keys
            defaultMode: 0440
            items: # not the authority's key, nor the release key
              - {key: authority.pem, path: authority.pem}
              - {key: replica.pem, path: replica.pem}
              - {key: hub.pem, path: hub.pem}
              - {key: hub.key, path: hub.key}
---
# Without it no head is tuned, and none that later reads show to be worse is rolled back.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: retrain
spec:
  replicas: 1 # its lock is a file in its own home, which a second pod would not see
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: diascreen, component: retrain}
  template:
    metadata:
      labels: {app: diascreen, component: retrain}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: retrain
          image: diascreen-hub:0.1.0
          args: [retrain, --every, "24"]
          envFrom:
            - secretRef: {name: hub-credentials}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /hub}
            - {name: keys, mountPath: /hub/keys, readOnly: true}
            - {name: config, mountPath: /hub/config.toml, subPath: config.toml}
      volumes:
        - {name: home, emptyDir: {}}
        - name: keys
          secret: {secretName: hub-keys, defaultMode: 0440}
        - name: config
          configMap: {name: hub-config}
---
apiVersion: v1
kind: Service
metadata:
  name: mosquitto
spec:
  selector: {app: diascreen, component: mosquitto}
  ports:
    - {name: replicas, port: 8884, targetPort: replicas}
---
# Within the cluster only, since clinics have no need of it.
apiVersion: v1
kind: Service
metadata:
  name: dashboard
spec:
  selector: {app: diascreen, component: hub}
  ports:
    - {name: web, port: 8443, targetPort: web}
---
# Clinics dial one host. Each port goes to the pods that name it, and TLS ends only there.
apiVersion: v1
kind: Service
metadata:
  name: diascreen
spec:
  type: LoadBalancer
  selector: {app: diascreen}
  ports:
    - {name: grpc, port: 7443, targetPort: grpc}
    - {name: mqtt, port: 8883, targetPort: mqtt}
