{{- range $pool, $agent := .Values.agents }}
{{- $component := printf "agent-%s" ($pool | lower | replace "_" "-") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slipway-{{ $component }}
spec:
  {{- if hasKey $agent "replicas" }}
  replicas: {{ $agent.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "slipway.labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "slipway.labels" $component | nindent 8 }}
    spec:
      {{- include "slipway.pod" (dict "root" $ "component" $component) | nindent 6 }}
      terminationGracePeriodSeconds: 600
      nodeSelector: {{ toJson ($agent.nodeSelector | default dict) }}
      containers:
        - name: agent
          {{- include "slipway.container" $ | nindent 10 }}
          args: [serve, host-agent, --config, /etc/slipway/slipway.settings.json]
          env:
            - {name: SLIPWAY_SLOTS, value: {{ $agent.slots | default 32 | quote }}}
            - {name: SLIPWAY_STATUS_LISTEN, value: "0.0.0.0:7422"}
          ports:
            - {name: status, containerPort: 7422}
          {{- include "slipway.probes" $ | nindent 10 }}
          resources: {{ toJson ($agent.resources | default dict) }}
          volumeMounts:
            {{- include "slipway.mounts" $ | nindent 12 }}
{{- end }}
