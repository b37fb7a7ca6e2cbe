apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: { KubeletInUserNamespace: true }
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  anonymous: { enabled: true }
  webhook: { enabled: false }
authorization: { mode: AlwaysAllow }
# An edited ConfigMap or Secret takes a minute to arrive otherwise.
syncFrequency: 3s
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
evictionHard: { memory.available: "0%" }
imageGCHighThresholdPercent: 100
