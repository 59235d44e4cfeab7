apiVersion: v1
kind: Pod
metadata:
  name: hello
  labels: { app: hello }
spec:
  nodeName: host3
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: sea.hub:5000/library/busybox:lab
      command: [sh, -c, 'mkdir -p /www && echo "Hello from $NODE" >/www/index.html && exec httpd -f -p 8080 -h /www']
      env:
        - name: NODE
          valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
      readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 }
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: { app: hello }
  ports: [{ port: 80, targetPort: 8080 }]
---
apiVersion: v1
kind: Pod
metadata:
  name: caller
spec:
  nodeName: host4
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  containers:
    - name: shell
      image: sea.hub:5000/library/busybox:lab
      command: [sleep, "86400"]
      # Ready once the Service answers.
      readinessProbe: { exec: { command: [wget, -qO-, "http://hello"] }, periodSeconds: 2, timeoutSeconds: 2 }
