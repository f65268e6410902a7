{{- $server := (include "vpa-breaker.servers" . | fromJson).updater }}
{{- if and $server (include "vpa-breaker.hasPolicies" .) }}
{{- $metadata := include "vpa-breaker.metadata" (dict "root" . "component" "updater" "cluster" true "name" $server.name) }}
# RBAC cannot tell a dry run from a creation, nor an annotation from an image.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods{{ if $server.shadow }}, pods/resize{{ end }}]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: updater
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $server.name }}"
    - name: real
      expression: "!(has(request.dryRun) && request.dryRun)"
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - reason: Forbidden
      message: the updater may create pods only as a dry run
      expression: request.operation != "CREATE"
    - reason: Forbidden
      message: the updater may change nothing of a pod but the VPA's annotations
      expression: >-
        request.operation != "UPDATE" || (
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.after.all(key, key == "vpaInPlaceUpdated" || (key in variables.before && variables.before[key] == variables.after[key])) &&
        variables.before.all(key, key in variables.after || key.startsWith("vpaCpuStartupBoost/")))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ $server.name }}
  validationActions: [Deny]
{{- end }}
