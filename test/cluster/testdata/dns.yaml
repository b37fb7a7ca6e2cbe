# Cluster DNS, set up as kubeadm does.
apiVersion: v1
kind: ConfigMap
metadata: { name: coredns, namespace: kube-system }
data:
  Corefile: |
    .:53 {
      errors
      log
      ready
      kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
      }
      forward . /etc/resolv.conf
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: coredns, namespace: kube-system }
spec:
  selector:
    matchLabels: { k8s-app: kube-dns }
  template:
    metadata:
      labels: { k8s-app: kube-dns }
    spec:
      dnsPolicy: Default
      containers:
        - name: coredns
          image: localhost/coredns:test
          args: [-conf, /etc/coredns/Corefile]
          readinessProbe:
            httpGet: { port: 8181, path: /ready }
            periodSeconds: 1
            timeoutSeconds: 10
          volumeMounts:
            - { name: settings, mountPath: /etc/coredns }
      volumes:
        - name: settings
          configMap: { name: coredns }
---
apiVersion: v1
kind: Service
metadata: { name: kube-dns, namespace: kube-system }
spec:
  clusterIP: 10.96.0.10
  selector: { k8s-app: kube-dns }
  ports:
    - { name: dns, port: 53, protocol: UDP }
    - { name: dns-tcp, port: 53, protocol: TCP }
