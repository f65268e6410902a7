{{/* The start of every name. It leaves room for the longest suffix. */}}
{{- define "vpa-breaker.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-vpa-breaker" .Release.Name) (contains "vpa-breaker" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $name) }}{{ $name = printf "vpa-%s" $name }}{{ end -}}
{{- if gt (len $name) 50 }}{{ $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 6) }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "vpa-breaker.selector" -}}
app.kubernetes.io/name: vpa-breaker
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ component extra). Labels that select cannot be overridden. */}}
{{- define "vpa-breaker.labels" -}}
{{- $ := first . -}}
{{- $own := dict "app.kubernetes.io/managed-by" $.Release.Service "app.kubernetes.io/version" $.Chart.AppVersion
  "helm.sh/chart" (printf "vpa-breaker-%s" $.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") -}}
{{- $selector := include "vpa-breaker.selector" (initial .) | fromYaml -}}
{{- mergeOverwrite $own ($.Values.commonLabels | default dict) (last . | default dict) $selector | toYaml -}}
{{- end }}

{{/* Takes (dict "root" "component" "name") and perhaps "namespace", "cluster", "labels" and "annotations". */}}
{{- define "vpa-breaker.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- if not .cluster }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "vpa-breaker.labels" (list .root .component .labels) | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
