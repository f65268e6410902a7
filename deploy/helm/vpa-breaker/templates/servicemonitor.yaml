{{- if .Values.serviceMonitor.enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- range $component, $server := include "vpa-breaker.servers" . | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "vpa-breaker.metadata" (dict "root" $ "component" $component "name" $server.name "labels" $monitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "vpa-breaker.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ quote $monitor.interval }}
      # The namespace in vpa_breaker_open is the workload's.
      honorLabels: true
      {{- range $key, $value := pick $monitor "relabelings" "metricRelabelings" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
{{- end }}
{{- end }}
