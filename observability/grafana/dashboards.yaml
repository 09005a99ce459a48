apiVersion: 1
providers:
  - name: linode-ccm
    type: file
    options: {path: /dashboards}
