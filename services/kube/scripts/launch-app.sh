image_env=(KUBECONFIG=/etc/kubernetes/admin.conf)
if $is_app_image; then image_env+=("PATH=$rootfs/bin:$PATH"); fi
if [ -n "$(k0s_role)" ] && ! command -v kubectl >/dev/null; then
  kubectl() { k0s kubectl "$@"; }
  export -f kubectl
fi
run_user_script "$script"
