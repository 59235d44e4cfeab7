# Opens the cluster's ports in each firewall, except those that KeepHostSettings names.
export LC_ALL=C
# The image's init-kube.sh may have turned these firewalls off.
for firewall in ${turn_on[@]+"${turn_on[@]}"}; do
  case $firewall in
    firewalld) firewalld_runs || systemctl enable --quiet --now firewalld ;;
    ufw) ufw_is_on || ufw --force enable ;;
  esac
done

mkdir -p "$state/firewall"
firewalls_are_intact && was_intact=true || was_intact=false
rm -f "$state/firewall/fingerprint"
for firewall in $(list_firewalls); do
  [[ ,$kept, != *,$firewall,* ]] || continue
  case $firewall in
    firewalld) open_firewalld "${firewalld_rules[@]}" ;;
    ufw) open_ufw "$ufw_ipv4_chains" "$ufw_ipv6_chains" "$ufw_profile_text" "${own_addresses[@]}" ;;
  esac
done
put_file "$state/firewall/digest" 600 "$digest"
put_file "$state/firewall/fingerprint" 600 "$(fingerprint_firewalls)"
flush
