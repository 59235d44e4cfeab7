# Built from deploy/container/Containerfile, and pushed to a registry of your own.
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
  resources: {}

# By pool. Each needs the Secret slipway-agent-<pool>.
agents:
  default:
    replicas: 2
    slots: 32
    nodeSelector: {}
    resources: {}
