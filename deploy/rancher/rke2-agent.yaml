# /etc/rancher/rke2/config.yaml.d/50-linode.yaml on every agent. Do not set node-external-ip.
cloud-provider-name: external
