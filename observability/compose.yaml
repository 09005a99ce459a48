# Prometheus, Grafana and Jaeger for `linode-ccm demo --keep`. Everything listens on loopback only.
# The demo's replicas do too, so Prometheus and Grafana share the host's network.
name: linode-ccm

services:
  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: host
    command: [--config.file=/etc/prometheus/prometheus.yaml, --web.listen-address=127.0.0.1:9090]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/fleet.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/linode-ccm.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/linode-ccm.yaml:ro
      - ./dashboards:/dashboards:ro

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    ports: ["127.0.0.1:16686:16686", "127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
