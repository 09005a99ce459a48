{{- $secret := include "ccm.secret" . | fromJson }}
{{- with .Values.apiToken }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "ccm.metadata" (dict "root" $ "name" (quote $secret.name)) | nindent 2 }}
type: Opaque
data:
  {{ quote $secret.apiTokenRef }}: {{ trim . | b64enc | quote }}
  {{ quote $secret.regionRef }}: {{ trim $.Values.region | b64enc | quote }}
{{- end }}
