apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
featureGates: { KubeletInUserNamespace: true }
clientConnection: { kubeconfig: /run/cluster/config/kubeconfig }
mode: iptables
clusterCIDR: 10.244.0.0/24
conntrack: { maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s }
