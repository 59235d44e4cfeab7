# Ends what an earlier `kubeadm init` has started. Another delivery of this step may just have finished the node.
if [ -e "$state/kube" ] && ! has_line "$state/joined" "$operation"; then wipe_node; fi
