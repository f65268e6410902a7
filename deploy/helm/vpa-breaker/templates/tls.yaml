{{- with (include "vpa-breaker.servers" . | fromJson).admission }}
{{- $name := include "vpa-breaker.fullname" $ }}
{{- $meta := dict "root" $ "component" "admission" }}
{{- $tls := $.Values.admission.tls }}

{{- if eq $tls.mode "selfManaged" }}
# The webhook fills this in, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
{{ include "vpa-breaker.metadata" (set $meta "name" (get .flags "tls-secret")) }}
type: Opaque

{{- else if eq $tls.mode "certManager" }}
{{- if not $tls.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "vpa-breaker.metadata" (set $meta "name" (printf "%s-selfsigned" $name)) }}
spec:
  selfSigned: {}
---
# The CA outlasts the serving certificates, so their renewal leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "vpa-breaker.metadata" (set $meta "name" (printf "%s-ca" $name)) }}
spec:
  isCA: true
  commonName: vpa-breaker CA
  secretName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "vpa-breaker.metadata" $meta }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "vpa-breaker.metadata" (set $meta "name" (printf "%s-cert" $name)) }}
spec:
  secretName: {{ $name }}-cert
  dnsNames:
    - {{ printf "%s.%s.svc" (get .flags "webhook-service") $.Release.Namespace | quote }}
  {{- with $.Values.admission.webhook.url }}
  {{- $host := (urlParse .).hostname }}
  {{- if regexMatch "^[0-9.]+$|:" $host }}
  ipAddresses:
  {{- end }}
    - {{ quote $host }}
  {{- end }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- $tls.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
