apiVersion: v1
kind: ServiceAccount
metadata:
  name: pod-network
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway:pod-network
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway:pod-network
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slipway:pod-network
subjects:
  - kind: ServiceAccount
    name: pod-network
    namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pod-network
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app: pod-network
  template:
    metadata:
      labels:
        app: pod-network
    spec:
      serviceAccountName: pod-network
      priorityClassName: system-node-critical
      hostNetwork: true
      terminationGracePeriodSeconds: 2
      tolerations:
        - operator: Exists
      containers:
        - name: pod-network
          # Nodes resolve this name to the cluster's registry, wherever that is.
          image: sea.hub:5000/slipway/pod-network:v1
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_RAW]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 5
          volumeMounts:
            - { name: cni, mountPath: /etc/cni/net.d }
            - { name: firewall-lock, mountPath: /run/xtables.lock }
            - { name: kubectl, mountPath: /usr/local/bin/kubectl, readOnly: true }
      volumes:
        - name: cni
          hostPath: { path: /etc/cni/net.d, type: DirectoryOrCreate }
        - name: firewall-lock
          hostPath: { path: /run/xtables.lock, type: FileOrCreate }
        # init-kube.sh puts it on every node, which saves carrying a second copy.
        - name: kubectl
          hostPath: { path: /usr/bin/kubectl, type: File }
