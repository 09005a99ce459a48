# /etc/rancher/rke2/config.yaml.d/50-linode.yaml on every server. Do not set node-external-ip.
cloud-provider-name: external
disable-cloud-controller: true
