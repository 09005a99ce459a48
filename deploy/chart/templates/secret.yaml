{{- with .Values.apiToken }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "ccm.metadata" (dict "root" $ "name" (quote $.Values.secretRef.name)) | nindent 2 }}
type: Opaque
data:
  {{ quote $.Values.secretRef.apiTokenRef }}: {{ trim . | b64enc | quote }}
  {{ quote $.Values.secretRef.regionRef }}: {{ trim $.Values.region | b64enc | quote }}
{{- end }}
