#!/usr/bin/env bash
# Applies the samples to the current cluster, which has the chart installed, and shows their results.
set -euo pipefail
cd "$(dirname "$0")/.."

namespace=gpu-assay-demo
run=config/samples/benchmarkrun.yaml
slo=config/samples/tenantslo.yaml

show() {
  printf '\n$ kubectl -n %s %s\n' "$namespace" "$*"
  kubectl -n "$namespace" "$@"
}

kubectl apply --server-side -f - >/dev/null <<YAML
apiVersion: v1
kind: Namespace
metadata:
  name: $namespace
  labels:
    pod-security.kubernetes.io/enforce: restricted
YAML

# A run measures once, so a second demo makes it anew.
kubectl -n "$namespace" delete -f "$run" --ignore-not-found --cascade=foreground >/dev/null
show apply -f "$run" -f "$slo"
show wait -f "$run" --for=condition=Finished --timeout=5m
show get benchmarkruns
show get benchmarkreports

printf '\nThe figures of each node, from the status of the run:\n'
# shellcheck disable=SC2016 # The variables are the template's.
kubectl -n "$namespace" get -f "$run" -o go-template='
{{- range .status.nodes}}{{.name}}: {{.verdict}}. {{.message}}{{"\n"}}
  {{- range $name, $figure := .headlines}}{{printf "  %-24s %s\n" $name $figure}}{{end}}
{{- end}}'

if kubectl get crd prometheusrules.monitoring.coreos.com >/dev/null 2>&1; then
  show wait -f "$slo" --for=condition=Ready --timeout=2m
  show get tenantslos
  show get prometheusrules
else
  show get tenantslos
  echo "This cluster has no PrometheusRule CRD. The rule appears once the Prometheus Operator is installed."
fi
