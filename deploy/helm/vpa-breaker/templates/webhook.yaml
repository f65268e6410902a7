{{- with (include "vpa-breaker.servers" . | fromJson).admission }}
{{- $flags := .flags }}
{{- $webhook := $.Values.admission.webhook }}
{{- $tls := $.Values.admission.tls }}
apiVersion: v1
kind: Service
{{ include "vpa-breaker.metadata" (dict "root" $ "component" "admission" "name" (get $flags "webhook-service")) }}
spec:
  selector: {{- include "vpa-breaker.selector" (list $ "admission") | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}

{{- if ne (get $flags "register-webhook") "true" }}
{{- $annotations := $webhook.annotations | default dict | deepCopy }}
{{- if eq $tls.mode "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s-cert" $.Release.Namespace (include "vpa-breaker.fullname" $)) }}
{{- end }}

{{- $namespaces := $webhook.namespaceExpressions | default list }}
{{- $ignored := get $flags "ignored-vpa-object-namespaces" | replace " " "," | splitList "," | compact }}
{{- if eq $webhook.failurePolicy "Fail" }}
{{- $ignored = concat $ignored (list "kube-system" $.Release.Namespace) }}
{{- end }}
{{- with $ignored }}
{{- $namespaces = append $namespaces (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (uniq . | sortAlpha)) }}
{{- end }}
{{- with get $flags "vpa-object-namespace" }}
{{- $namespaces = append $namespaces (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (list .)) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "vpa-breaker.metadata" (dict "root" $ "component" "admission" "cluster" true "name" (get $flags "webhook-config-name") "annotations" $annotations) }}
webhooks:
  - name: vpa.k8s.io
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    failurePolicy: {{ $webhook.failurePolicy }}
    reinvocationPolicy: {{ $webhook.reinvocationPolicy }}
    timeoutSeconds: {{ int $webhook.timeoutSeconds }}
    clientConfig:
      {{- if $webhook.url }}
      url: {{ quote $webhook.url }}
      {{- else }}
      service:
        namespace: {{ quote $.Release.Namespace }}
        name: {{ get $flags "webhook-service" | quote }}
        port: 443
      {{- end }}
      {{- with $tls.secret.caBundle }}
      caBundle: {{ trimPrefix "\ufeff" . | b64enc }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
      - {apiGroups: [autoscaling.k8s.io], apiVersions: ["*"], resources: [verticalpodautoscalers], operations: [CREATE, UPDATE], scope: "*"}
    {{- with $namespaces }}
    namespaceSelector:
      matchExpressions: {{- toYaml . | nindent 8 }}
    {{- end }}
    objectSelector:
      matchExpressions:
        # The servers' own pods never wait for the webhook.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [vpa-breaker]}
        {{- with $webhook.objectExpressions }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
