# A pod whose programs need no proxy settings: the sidecar filters all that leaves it.
# Push an image (packaging/docker), name it and your app's below, and apply this. Kubernetes 1.29 or later, with no need
# for a NetworkPolicy. See docs/containers.md.
#   kubectl logs deployment/app -c egressbox   # each decision, under the pod's name
#
# To filter a workload of your own, copy the ConfigMap, the egressbox container and its two volumes. Never add them to a pod
# with hostNetwork. The Pod Security levels baseline and restricted forbid the sidecar's NET_ADMIN.
# An edit to the ConfigMap takes effect once the kubelet has delivered it. If the sidecar dies, the app keeps running with
# no way out, and the pod is not ready until the kubelet has restarted the sidecar.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-egress
data:
  sandbox.json: |
    {
      "approvals": { "policy": "never" },
      "network": {
        // A Service goes by its full name, whichever form the app uses. "*.default.svc.cluster.local" is a whole namespace.
        "allowedDomains": ["api.example.com:443", "backend.default.svc.cluster.local:80"],
        // Its address is a private one.
        "allowPrivate": ["backend.default.svc.cluster.local"]
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: app }
  template:
    metadata:
      labels: { app.kubernetes.io/name: app }
    spec:
      automountServiceAccountToken: false
      securityContext:
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # Keep it first: an init container above it would run unfiltered.
        - name: egressbox
          image: registry.example.com/egressbox:latest
          restartPolicy: Always
          args:
            - attach
            - --self
            - --name=$(POD_NAME)
            - --config=/etc/egressbox-sidecar/sandbox.json
            - --metrics-listen=:7391
            - --log-stdout
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - { name: XDG_STATE_HOME, value: /run/egressbox-state }
          ports:
            - { name: metrics, containerPort: 7391 }
          # The port opens only once the pod is filtered, and no other container starts before that.
          startupProbe:
            httpGet: { port: metrics, path: /healthz }
            periodSeconds: 1
            failureThreshold: 60
          # Without it the app can reach nothing, so the pod should get no requests.
          readinessProbe:
            httpGet: { port: metrics, path: /healthz }
            periodSeconds: 5
          livenessProbe:
            httpGet: { port: metrics, path: /healthz }
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { memory: 512Mi }
          securityContext:
            # Kubernetes gives an added capability to uid 0 only.
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL], add: [NET_ADMIN] }
          volumeMounts:
            - { name: egressbox-settings, mountPath: /etc/egressbox-sidecar, readOnly: true }
            - { name: egressbox-state, mountPath: /run/egressbox-state }
      containers:
        - name: app
          image: registry.example.com/app:latest
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
          securityContext:
            # Every container needs this. NET_RAW, which most runtimes grant, gets round the filter,
            # and the sidecar cannot see other containers' processes to check.
            capabilities: { drop: [NET_RAW] }
      volumes:
        - name: egressbox-settings
          configMap: { name: app-egress }
        - name: egressbox-state
          emptyDir: { sizeLimit: 128Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  selector: { app.kubernetes.io/name: app }
  ports:
    - { name: http, port: 80, targetPort: http }
