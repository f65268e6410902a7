#!/usr/bin/env bash
# Regenerates the API's deep copies and its CRDs.
set -euo pipefail
cd "$(dirname "$0")/.."
go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 \
  object crd paths=./pkg/apis/... output:crd:dir=deploy/helm/vpa-breaker/crds
