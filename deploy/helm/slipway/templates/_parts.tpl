{{- define "slipway.labels" -}}
app.kubernetes.io/name: slipway
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and the component, after which its Secret is named. */}}
{{- define "slipway.pod" -}}
automountServiceAccountToken: false
# Kubernetes would set variables such as SLIPWAY_PORT.
enableServiceLinks: false
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  # Otherwise every start would change the mode of each file in the image store.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "slipway.labels" .component | nindent 14 }}
volumes:
  - {name: tmp, emptyDir: {}}
  - name: credentials
    secret: {secretName: slipway-{{ .component }}, defaultMode: 288}
{{- end }}

{{- define "slipway.container" -}}
image: {{ .Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "slipway.mounts" -}}
- {name: credentials, mountPath: /etc/slipway, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- end }}

{{- define "slipway.probes" -}}
startupProbe: {httpGet: {path: /healthz, port: status}, timeoutSeconds: 10, failureThreshold: 30}
livenessProbe: {httpGet: {path: /healthz, port: status}, timeoutSeconds: 10, failureThreshold: 6}
readinessProbe: {httpGet: {path: /readyz, port: status}, timeoutSeconds: 5}
{{- end }}

{{- define "slipway.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .storageClass }}
    storageClassName: {{ . | quote }}
    {{- end }}
    resources: {requests: {storage: {{ .storage | quote }}}}
{{- end }}
