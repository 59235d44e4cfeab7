apiVersion: v1
kind: Service
metadata:
  name: slipway-nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "slipway.labels" "nats" | nindent 4 }}
  ports:
    - {name: client, port: 4222}
    - {name: route, port: 6222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slipway-nats
spec:
  serviceName: slipway-nats
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "slipway.labels" "nats" | nindent 6 }}
  volumeClaimTemplates: {{- include "slipway.claim" .Values.nats | nindent 4 }}
  # As many as `slipway credentials --helm` has made names for.
  replicas: 3
  template:
    metadata:
      labels: {{- include "slipway.labels" "nats" | nindent 8 }}
    spec:
      {{- include "slipway.pod" (dict "root" . "component" "nats") | nindent 6 }}
      containers:
        - name: nats
          {{- include "slipway.container" . | nindent 10 }}
          workingDir: /etc/slipway
          command: [/opt/slipway/libexec/guard-nats-server, /var/lib/slipway, "16", /opt/slipway/libexec/nats-server]
          args: [--config, nats.conf, --name, "$(POD)", --store_dir, /var/lib/slipway, --http_port, "8222"]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # This avoids a race in the start of nats-server 2.10.27, which deploy/systemd/slipway-nats.service explains.
            - {name: GOMAXPROCS, value: "1"}
          # A new cluster that lacks a server is restarted. A server that has streams is past that point, and must not
          # be restarted for want of the others.
          startupProbe:
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
            exec:
              command:
                - bash
                - -ec
                - |
                  exec 3<>/dev/tcp/127.0.0.1/8222
                  printf 'GET /jsz HTTP/1.0\r\n\r\n' >&3
                  state=$(cat <&3)
                  [[ $state == *'"streams": '[1-9]* || $state == *'"leader": '*'"cluster_size": 3'* ]]
          livenessProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: 8222}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /healthz, port: 8222}, timeoutSeconds: 5}
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            {{- include "slipway.mounts" . | nindent 12 }}
            - {name: data, mountPath: /var/lib/slipway}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slipway-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "slipway.labels" "nats" | nindent 6 }}
---
# NATS' monitoring port asks for no credentials, and names every pool and subject. Only the kubelet may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: slipway-nats
spec:
  podSelector:
    matchLabels: {{- include "slipway.labels" "nats" | nindent 6 }}
  ingress:
    - ports: [{port: 4222}, {port: 6222}]
