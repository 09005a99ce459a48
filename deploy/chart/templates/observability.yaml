{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "ccm.metadata" (dict "root" . "name" "ccm-linode" "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "observability/alerts.yaml" | required "the chart lacks observability/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "observability/dashboards/*.json" }}
{{- $name := printf "ccm-linode-dashboard-%s" (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ccm.metadata" (dict "root" $ "name" $name "labels" $.Values.dashboards.labels) | nindent 2 }}
data:
  {{ $name }}.json: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
