apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
tlsCertFile: /var/lib/kubelet/pki/kubelet-server.pem
tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet-server.pem
cgroupDriver: ${CGROUP_DRIVER}
containerRuntimeEndpoint: unix://${RUNTIME_SOCKET}
staticPodPath: /etc/kubernetes/manifests
maxPods: 250
kubeAPIQPS: 500
kubeAPIBurst: 1000
# The default is under /usr, which is read-only.
volumePluginDir: /var/lib/kubelet/volume-plugins
# The rest lets a node run on any machine: with swap, a full disk, no iptables or fewer capabilities.
failSwapOn: false
failCgroupV1: false
evictionHard:
  memory.available: "0%"
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
