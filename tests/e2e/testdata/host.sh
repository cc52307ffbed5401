#!/bin/sh
# host.sh running|absent COMMAND...
#
# Run in a mount namespace of its own. Hides the machine's libvirt, starts a
# stand-in for the host's daemon if asked, and becomes COMMAND.
set -eu
PATH=$PATH:/usr/sbin
libvirtd=$1
shift

for dir in /run/libvirt /etc/libvirt /var/lib/libvirt /var/log/libvirt /var/cache/libvirt; do
	mkdir -p $dir
	mount -t tmpfs -o mode=755 none $dir
done
if [ "$libvirtd" = running ]; then
	if [ "$(stat -c %a /dev/kvm 2>/dev/null)" = 600 ]; then # QEMU could not open it
		touch /etc/libvirt/no-kvm
		mount --bind /etc/libvirt/no-kvm /dev/kvm
	fi
	mkdir /var/lib/libvirt/images
	printf '%s\n' 'stdio_handler = "file"' 'namespaces = []' 'security_driver = "none"' \
		'cgroup_controllers = [ "cpu", "cpuacct" ]' >/etc/libvirt/qemu.conf
	echo 'auth_unix_rw = "none"' >/etc/libvirt/libvirtd.conf
	setpriv --pdeathsig TERM libvirtd --pid-file /run/libvirt/libvirtd.pid >/dev/null 2>&1 &
	until virsh --connect qemu:///system capabilities >/dev/null 2>&1; do
		kill -0 $!
		sleep 0.1
	done
fi
exec "$@"
