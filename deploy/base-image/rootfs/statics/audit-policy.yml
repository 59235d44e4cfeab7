# Takes effect once a Clusterfile gives the API server --audit-policy-file and mounts this file.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources:
      - group: coordination.k8s.io
        resources: [leases]
  # Who changed what, without the content, which may be a secret.
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
