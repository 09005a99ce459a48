# /etc/rancher/k3s/config.yaml.d/50-linode.yaml on every server. A key with "+" adds to a list of config.yaml.
disable-cloud-controller: true
disable+: [servicelb]
kubelet-arg+: [cloud-provider=external]
