# Built from deploy/container, and pushed to a registry of your own.
image: slipway:0.1.0
imagePullSecrets: []

nats:
  storage: 10Gi
  storageClass: ""
  resources: {}

control:
  replicas: 1
  # For cluster images.
  storage: 100Gi
  storageClass: ""
  serviceType: ClusterIP
  # Further settings by their variables, such as SLIPWAY_CHECK_EVERY: 1m.
  env: {}
  console:
    enabled: false
    # Its address, if an Ingress or another proxy gives it one of its own.
    url: ""
  resources: {}

# By pool. Each needs the Secret slipway-agent-<pool>.
agents:
  default:
    replicas: 2
    slots: 32
    nodeSelector: {}
    resources: {}
