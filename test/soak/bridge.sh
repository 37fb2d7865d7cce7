#!/bin/sh
# Stands before the bridge plugin. It is slow, and asks the kernel whether an address that it hands out is still taken.
[ "$CNI_COMMAND" = ADD ] || exec /opt/cni/bin/bridge.real

dawdle() { case $CNI_CONTAINERID in $1) sleep 7 ;; esac; }

dawdle '0[0-7]*'
result=$(/opt/cni/bin/bridge.real) || { echo "$result"; exit 1; }
address=${result#*\"address\": \"}
address=${address%%/*}
[ -d /run/soak ] || mkdir -p /run/soak/wired /run/soak/holder
if [ -e "/run/soak/holder/$address" ]; then
  read -r holder <"/run/soak/holder/$address"
  echo "$address" >>/var/log/reused
  if [ -e "$holder" ] && nsenter --net="$holder" ip -o address 2>/dev/null | grep -qF " $address/"; then
    echo "$address went to sandbox $CNI_CONTAINERID while $holder had it" >>/var/log/duplicates
  fi
fi
echo "$CNI_NETNS" >"/run/soak/holder/$address"
echo "$address $CNI_NETNS" >"/run/soak/wired/$CNI_CONTAINERID"
dawdle '1[0-7]*'
echo "$result"
