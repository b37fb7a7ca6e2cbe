# What else lives in the cluster: one pod behind two Services, of which the sidecar's settings allow the first.
apiVersion: v1
kind: Pod
metadata:
  name: neighbour
  labels: { app: neighbour }
spec:
  containers:
    - name: app
      image: localhost/app:test
      command: [httpd, -f, -p, "8080", -h, /www]
---
apiVersion: v1
kind: Service
metadata: { name: backend }
spec:
  selector: { app: neighbour }
  ports: [{ port: 80, targetPort: 8080 }]
---
apiVersion: v1
kind: Service
metadata: { name: database }
spec:
  selector: { app: neighbour }
  ports: [{ port: 80, targetPort: 8080 }]
