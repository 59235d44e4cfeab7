# The configuration holds the join token.
trap 'rm -f /etc/kubernetes/kubeadm.yaml /etc/kubernetes/slipway-{discovery.conf,node.yaml}' EXIT
set -- "${files[@]}"
while [ $# -gt 0 ]; do
  case $1 in
    /etc/kubernetes/*.crt) put_file "$1" 644 "$2" ;;
    /etc/kubernetes/pki/*.key | /etc/kubernetes/pki/sa.pub | /etc/kubernetes/kubeadm.yaml | /etc/kubernetes/slipway-*)
      put_file "$1" 600 "$2"
      ;;
    # An encryption configuration that the owner has put there may have newer keys.
    *) [ -e "$1" ] || { claim kube "$1" && put_file "$1" 600 "$2"; } ;;
  esac
  shift 2
done

# kubeadm pulls through Docker's own client, if that is the runtime.
export DOCKER_CONFIG=/.docker
