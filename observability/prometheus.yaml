global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: linode-ccm
    scheme: https
    # Each replica signs its own certificate.
    tls_config: {insecure_skip_verify: true}
    static_configs:
      - targets: ["127.0.0.1:10261", "127.0.0.1:10262", "127.0.0.1:10263"]
