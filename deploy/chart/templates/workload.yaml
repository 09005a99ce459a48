{{- if not (hasKey .Values "kind") }}
{{- fail "--reuse-values keeps the Go chart's defaults and drops this chart's: use --reset-then-reuse-values" }}
{{- end }}
{{- include "ccm.checks" . -}}
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  {{- include "ccm.metadata" (dict "root" . "name" "ccm-linode" "labels" (dict "app" "ccm-linode")) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app: ccm-linode
  {{- if eq .Values.kind "DaemonSet" }}
  {{- with .Values.updateStrategy }}
  updateStrategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- else }}
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    {{- with .Values.updateStrategy }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- /*
    A new pod needs the port of an old one, so nothing surges. Replicas without a Node count as unavailable, and a
    rollout that allowed only one would wait for them for ever. So allow those, and one more. Where the running
    Deployment cannot be read, only replacing all at once is sure to finish.
    */}}
    {{- $running := lookup "apps/v1" "Deployment" (include "ccm.namespace" .) "ccm-linode" | default dict }}
    {{- $available := dig "status" "availableReplicas" 0 $running | int }}
    {{- $wanted := ternary (dig "spec" "replicas" 1 $running) .Values.replicas (eq .Values.autoscaling.enabled true) | int }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ if $available }}{{ sub $wanted $available | max 0 | add1 }}{{ else }}100%{{ end }}
    {{- end }}
  {{- end }}
  template:
    {{- include "ccm.pod" . | nindent 4 }}
