{{- if and .Values.rbac.create .Values.rbac.aggregateToView }}
# Read only: a status holds the size that the webhook gives to pods. edit and admin include view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "vpa-breaker.metadata" (dict "root" . "component" "rbac" "cluster" true "name" (printf "%s-view" (include "vpa-breaker.fullname" .))
  "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
  - {apiGroups: [vpa-breaker.io], resources: [evictionbreakers], verbs: [get, list, watch]}
{{- end }}
