# Runs Helm in $folder. A preview runs it on $files, which holds a path and base64 content for each file of a chart.
export KUBECONFIG=/etc/kubernetes/admin.conf PATH=$program_folders:$PATH
command -v helm >/dev/null || fail "helm is not installed on this master, and neither image has bin/helm"

# The values go to standard input, since they may hold secrets.
run_helm() {
  helm "${helm_arguments[@]}" "$@" < <(printf '%s' "$values")
}

if $is_preview; then
  folder=$(mktemp -d)
  trap 'rm -rf -- "$folder"' EXIT
  cd -- "$folder"
  set -- ${files[@]+"${files[@]}"}
  while [ $# -gt 0 ]; do
    mkdir -p -- "$(dirname -- "$1")"
    printf '%s' "$2" | base64 -d >"$1"
    shift 2
  done
  # With --validate, the chart sees the cluster's own APIs. That fails while the chart's CRDs are not installed.
  run_helm --validate 2>/dev/null || run_helm
else
  cd -- "$folder"
  # A chart's notes may print passwords that Slipway does not know.
  run_helm >/dev/null
fi
