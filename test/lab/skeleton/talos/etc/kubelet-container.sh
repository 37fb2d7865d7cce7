# Gives the kubelet a root directory with only the mounts that it has on Talos, and runs it.
# It starts in a new mount namespace. Its arguments are the paths that the kubelet's program needs, "--", and the command.

root=/dev/shm
mount --make-rslave /dev
mount -t tmpfs -o mode=755 kubelet $root
mkdir -p $root/etc $root/tmp $root/var/lib/cni /var/lib/containerd /var/log/containers /var/log/pods
ln -s ../run $root/var/run

# share OPTIONS PATH... mounts those of the node's paths that exist at the same place in the new root.
share() {
  options=$1
  shift
  for path; do
    if [ -d "$path" ]; then
      mkdir -p "$root$path"
    elif [ -e "$path" ]; then
      [ -e "$root$path" ] || install -D /dev/null "$root$path"
    else
      continue
    fi
    mount -o "$options" "$path" "$root$path"
  done
}

# These take the place of the kubelet's image.
share rbind,rslave /usr /bin /sbin /lib /lib64 /nix/store /etc/alternatives /etc/ld.so.cache
while [ "$1" != -- ]; do
  share rbind,rslave "$1"
  shift
done
shift
cp /etc/passwd /etc/group /etc/hosts /etc/resolv.conf $root/etc

# /proc needs its mounts: they keep the kubelet from changing the real kernel's settings.
share rbind,rslave /proc /sys /var/lib/containerd
share bind,slave /dev /etc/kubernetes /var/log/containers /var/log/pods
share bind,slave,ro /etc/cni /etc/machine-id /etc/os-release
share rbind,rshared /var/lib/kubelet
# Talos passes on the mounts below /run. The lab is stricter, so that nothing can come to rely on that.
share bind,private /run

cd $root
mkdir node
pivot_root . node
# Otherwise the unmount would reach the node's own mounts.
mount --no-mtab --make-rslave /node
umount --no-mtab --lazy /node
rmdir /node
cd /
exec "$@"
