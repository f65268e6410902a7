{{- with .Values.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "vpa-breaker.metadata" (dict "root" $ "component" "monitoring" "name" (printf "%s-dashboard" (include "vpa-breaker.fullname" $))
  "namespace" .namespace "labels" .labels "annotations" .annotations) }}
data:
  vpa-breaker.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
