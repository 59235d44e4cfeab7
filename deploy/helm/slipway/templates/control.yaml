apiVersion: v1
kind: Service
metadata:
  name: slipway
spec:
  type: {{ .Values.control.serviceType }}
  selector: {{- include "slipway.labels" "control" | nindent 4 }}
  ports:
    - {name: grpc, port: 7420}
  {{- if .Values.control.console.enabled }}
    - {name: console, port: 7424}
  # A console's session is known only to the pod that began it.
  sessionAffinity: ClientIP
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: slipway-control
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "slipway.labels" "control" | nindent 4 }}
  ports:
    - {name: images, port: 7421}
    - {name: status, port: 7422}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slipway-control
spec:
  serviceName: slipway-control
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "slipway.labels" "control" | nindent 6 }}
  volumeClaimTemplates: {{- include "slipway.claim" .Values.control | nindent 4 }}
  replicas: {{ .Values.control.replicas }}
  template:
    metadata:
      labels: {{- include "slipway.labels" "control" | nindent 8 }}
    spec:
      {{- include "slipway.pod" (dict "root" . "component" "control") | nindent 6 }}
      terminationGracePeriodSeconds: 600
      containers:
        - name: control
          {{- include "slipway.container" . | nindent 10 }}
          args: [serve, orchestrator, registry, kube, --config, /etc/slipway/slipway.settings.json]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: SLIPWAY_IMAGE_URL, value: "https://$(POD).slipway-control.{{ .Release.Namespace }}.svc:7421"}
            - {name: SLIPWAY_STATUS_LISTEN, value: "0.0.0.0:7422"}
            {{- if .Values.control.console.enabled }}
            - {name: SLIPWAY_CONSOLE_LISTEN, value: "0.0.0.0:7424"}
            {{- with .Values.control.console.url }}
            - {name: SLIPWAY_CONSOLE_URL, value: {{ quote . }}}
            {{- end }}
            {{- end }}
            {{- range $name, $value := .Values.control.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: status, containerPort: 7422}
          {{- include "slipway.probes" . | nindent 10 }}
          resources: {{ toJson .Values.control.resources }}
          volumeMounts:
            {{- include "slipway.mounts" . | nindent 12 }}
            - {name: data, mountPath: /var/lib/slipway}
