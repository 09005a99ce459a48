{{- $autoscaling := .Values.autoscaling }}
{{- $fewest := ternary $autoscaling.minReplicas .Values.replicas (eq $autoscaling.enabled true) | int }}
{{- if and .Values.podDisruptionBudget.enabled (eq .Values.kind "Deployment") (gt $fewest 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ccm.metadata" (dict "root" . "name" "ccm-linode") | nindent 2 }}
spec:
  {{- /* Not maxUnavailable: a replica that waits for a Node would use it up. */}}
  minAvailable: 1
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      app: ccm-linode
{{- end }}
{{- if $autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "ccm.metadata" (dict "root" . "name" "ccm-linode") | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: ccm-linode
  minReplicas: {{ int $autoscaling.minReplicas }}
  maxReplicas: {{ int $autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ int $autoscaling.targetCPUUtilizationPercentage }}
{{- end }}
