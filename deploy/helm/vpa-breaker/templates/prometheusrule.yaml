{{- if .Values.prometheusRule.enabled }}
{{- $values := .Values.prometheusRule }}
{{- $shadow := dig "updater" "shadow" false (include "vpa-breaker.servers" . | fromJson) }}
{{- /* Prometheus expands labels and annotations as templates. */}}
{{- $escaped := `{{ "{{" }}` }}
{{- $runbook := replace "{{" $escaped $values.runbookURL }}
{{- $rules := list }}
{{- range $name, $alert := include "vpa-breaker.alerts" . | fromYaml }}
{{- $settings := get $values.alerts $name | default dict }}
{{- if $settings.enabled }}
{{- $labels := dict "severity" (ternary "warning" $settings.severity (and $shadow (eq $settings.severity "critical"))) }}
{{- $annotations := pick $alert "summary" "description" }}
{{- $_ := set $annotations "runbook_url" (printf "%s#%s" $runbook (lower $name)) }}
{{- if $alert.reasoned }}
{{- $_ := set $annotations "reason_url" (printf "%s#{{ $labels.reason | toLower }}" $runbook) }}
{{- end }}
{{- range $key, $value := omit ($values.alertLabels | default dict) "severity" }}
{{- $_ := set $labels $key (replace "{{" $escaped $value) }}
{{- end }}
{{- $rules = append $rules (dict "alert" $name "expr" $alert.expr "for" $settings.for "labels" $labels "annotations" $annotations) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "vpa-breaker.metadata" (dict "root" . "component" "monitoring" "name" (include "vpa-breaker.fullname" .) "labels" $values.labels) }}
spec:
  groups:
    - name: vpa-breaker
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
