{{- $server := (include "vpa-breaker.servers" . | fromJson).admission }}
{{- if and $server .Values.rbac.create }}
{{- $flags := $server.flags }}
{{- $secret := get $flags "tls-secret" }}
{{- $registers := eq (get $flags "register-webhook") "true" }}

{{ include "vpa-breaker.grant" (list . "admission" "workloads" (get $flags "vpa-object-namespace")) }}
  {{- include "vpa-breaker.ownerRules" . | nindent 2 }}
  - {apiGroups: [vpa-breaker.io], resources: [evictionbreakers], verbs: [list, watch]}
  # Only its events tell that the VPA's own updater runs.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}

{{- if get $flags "vpa-object-namespace" }}
{{ include "vpa-breaker.grant" (list . "admission" "state" .Release.Namespace) }}
  - {apiGroups: [vpa-breaker.io], resources: [evictionbreakers], resourceNames: [cluster.vpa-breaker.io], verbs: [list, watch]}
{{- end }}

{{ include "vpa-breaker.grant" (list . "admission" "lease" (get $flags "status-lease-namespace" | default .Release.Namespace)) }}
  # An unhealthy replica keeps a Lease named after itself, so no list of names would do.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}

{{- if $secret }}
{{ include "vpa-breaker.grant" (list . "admission" "tls" .Release.Namespace) }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $secret }}], verbs: [get, list, watch, update]}
{{- end }}

{{ include "vpa-breaker.grant" (list . "admission" "registration" "") }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ get $flags "webhook-config-name" | quote }}]
    verbs: [get, list, watch{{ if or $secret $registers }}, patch{{ end }}]
  {{- if $registers }}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [create]}
  {{- end }}
{{- end }}
