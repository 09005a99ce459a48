# /etc/rancher/k3s/config.yaml.d/50-linode.yaml on every agent. A key with "+" adds to a list of config.yaml.
kubelet-arg+: [cloud-provider=external]
