# The shared proxy, for pods in its own namespace. See docs/shared-proxy.md.
#
# Before applying it, push an image (packaging/docker), name it and your registries below, and make the tokens:
#   kubectl create secret generic egressbox-tokens \
#     --from-literal=ci="$(openssl rand -hex 32)" --from-literal=agent="$(openssl rand -hex 32)"
#
# An edit to the ConfigMap or the Secret takes effect once the kubelet has delivered it.
# Pods in the namespace "monitoring" may scrape port 7391. The log's "peer" is the client's pod, unless a load balancer hides it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: egressbox
data:
  sandbox.json: |
    {
      // Each replica would ask on its own, so nobody is asked.
      "approvals": { "policy": "never" },
      "profiles": {
        "ci": { "presets": ["github", "npm", "go"] },
        "agent": { "network": { "allowedDomains": ["api.example.com:443"] } }
      },
      "clients": {
        "ci": { "tokenFile": "/run/egressbox-tokens/ci", "profile": "ci" },
        "agent": { "tokenFile": "/run/egressbox-tokens/agent", "profile": "agent" }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: egressbox
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: egressbox }
  template:
    metadata:
      labels: { app.kubernetes.io/name: egressbox }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the preStop sleep and --drain together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: egressbox
          image: registry.example.com/egressbox:latest
          args:
            - serve
            - --config=/etc/egressbox-proxy/sandbox.json
            - --proxy-listen=:3128
            - --listen=:7391
            - --drain=25s
            - --log-stdout
          env:
            - { name: XDG_STATE_HOME, value: /run/egressbox-state }
            # What the npm and go presets allow. `npm config get registry` and `go env GOPROXY GOSUMDB` print yours.
            - { name: npm_config_registry, value: "https://npm.example.com/" }
            - { name: GOPROXY, value: "https://go.example.com" }
            - { name: GOSUMDB, value: sum.example.com }
          ports:
            - { name: proxy, containerPort: 3128 }
            - { name: metrics, containerPort: 7391 }
          readinessProbe:
            tcpSocket: { port: proxy }
            # Until the network plugin has learnt the pod's address, the clients' policy refuses it.
            initialDelaySeconds: 5
            periodSeconds: 5
          livenessProbe:
            httpGet: { port: metrics, path: /healthz }
          lifecycle:
            # The Service needs a moment to stop sending new connections. Kubernetes 1.30 or later.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/egressbox-proxy, readOnly: true }
            - { name: tokens, mountPath: /run/egressbox-tokens, readOnly: true }
            - { name: state, mountPath: /run/egressbox-state }
      volumes:
        - name: settings
          configMap: { name: egressbox }
        - name: tokens
          secret: { secretName: egressbox-tokens, defaultMode: 0440 }
        - name: state
          emptyDir: { sizeLimit: 128Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: egressbox
spec:
  selector: { app.kubernetes.io/name: egressbox }
  ports:
    - { name: proxy, port: 3128, targetPort: proxy }
---
# Who may reach the proxy. Where it may go is up to its own rules.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egressbox
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: egressbox }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { egressbox/client: "true" }
      ports:
        - { protocol: TCP, port: 3128 }
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports:
        - { protocol: TCP, port: 7391 }
---
# This is the boundary: a client pod reaches the proxy and nothing else. Not even DNS,
# since a look-up can carry data out; use EGRESSBOX_SERVICE_HOST, which Kubernetes sets.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egressbox-clients
spec:
  podSelector:
    matchLabels: { egressbox/client: "true" }
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: egressbox }
      ports:
        - { protocol: TCP, port: 3128 }
