apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
registerWithTaints: [{key: example.test/pool, value: real, effect: NoSchedule}]

# Nothing calls this kubelet, and its pods need no DNS and no Service's address.
enableServer: false
healthzPort: 0
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
resolvConf: ""

# Thresholds that one greedy pod soon reaches, of 4 GiB of memory and 8 GiB of disk.
evictionHard: {memory.available: 1536Mi, nodefs.available: 3Gi}
evictionPressureTransitionPeriod: 1s
volumeStatsAggPeriod: 10s
# An emulated CPU is slow.
runtimeRequestTimeout: 5m
