# Another delivery of this step may just have finished the node.
if has_line "$state/joined" "$operation"; then exit 0; fi
