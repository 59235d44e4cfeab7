apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: JoinConfiguration
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: "@KUBERNETES_VERSION@"
networking:
  podSubnet: 100.64.0.0/10
  serviceSubnet: 10.96.0.0/22
dns:
  imageTag: "@COREDNS_TAG@"
etcd:
  local:
    imageTag: "@ETCD_TAG@"
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# For a host that keeps its swap.
failSwapOn: false
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
