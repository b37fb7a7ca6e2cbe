# Debian's Prometheus has no Kubernetes discovery, so it finds the pods through headless Services.
apiVersion: v1
kind: Service
metadata: { name: proxy-pods }
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: egressbox }
---
apiVersion: v1
kind: Service
metadata: { name: app-pods }
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: app }
---
apiVersion: v1
kind: Namespace
metadata: { name: monitoring }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: prometheus, namespace: monitoring }
data:
  prometheus.yml: |
    global: { scrape_interval: 2s }
    scrape_configs:
      - job_name: proxy
        dns_sd_configs:
          - { names: [proxy-pods.default.svc.cluster.local.], type: A, port: 7391, refresh_interval: 2s }
      - job_name: sidecar
        dns_sd_configs:
          - { names: [app-pods.default.svc.cluster.local.], type: A, port: 7391, refresh_interval: 2s }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: prometheus, namespace: monitoring }
spec:
  selector:
    matchLabels: { app: prometheus }
  template:
    metadata:
      labels: { app: prometheus }
    spec:
      containers:
        - name: prometheus
          image: localhost/prometheus:test
          args: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/data]
          volumeMounts:
            - { name: settings, mountPath: /etc/prometheus }
      volumes:
        - name: settings
          configMap: { name: prometheus }
---
apiVersion: v1
kind: Service
metadata: { name: prometheus, namespace: monitoring }
spec:
  selector: { app: prometheus }
  ports: [{ port: 9090 }]
