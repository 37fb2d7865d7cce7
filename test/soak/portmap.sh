#!/bin/sh
# Stands before portmap, and asks iptables whether a rule still points to the address that a new sandbox has got.
[ "$CNI_COMMAND" = ADD ] || exec /opt/cni/bin/portmap.real

config=$(cat)
if read -r address _ 2>/dev/null <"/run/soak/wired/$CNI_CONTAINERID" && iptables -w -t nat -S | grep -qF -e "--to-destination $address:"; then
  echo "$address went to sandbox $CNI_CONTAINERID while a host port rule pointed to it" >>/var/log/duplicates
fi
printf %s "$config" | /opt/cni/bin/portmap.real
