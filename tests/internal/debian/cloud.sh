# A bootable cloud image. It follows bootstrap.sh.

# put PATH writes its input to a file that is in place before the packages are.
put() {
	mkdir -p "overlay${1%/*}"
	cat >"overlay$1"
}

put /etc/fstab <<END
LABEL=root / ext4 rw,discard,errors=remount-ro 0 1
END
put /etc/hosts <<END
127.0.0.1 localhost
::1 localhost ip6-localhost ip6-loopback
END
put /etc/initramfs-tools/conf.d/cloud <<END
MODULES=list
RESUME=none
END
put /usr/share/initramfs-tools/modules.d/cloud <<END
virtio_pci
virtio_blk
virtio_scsi
sd_mod
ext4
END
put /etc/cloud/cloud.cfg.d/99_image.cfg <<END
# The other datasources probe the network for a metadata service.
datasource_list: [ NoCloud, None ]
# An RSA key is slow to make under emulation.
ssh_genkeytypes: [ ed25519 ]
END
put /boot/grub/grub.cfg <<END
linux /vmlinuz root=LABEL=root ro console=ttyS0,115200 no_timer_check
initrd /initrd.img
boot
END

bootstrap tree --variant=apt --format=directory \
	--essential-hook='cp -R overlay/. "$1"' \
	--include='linux-image-cloud-amd64 initramfs-tools zstd grub-pc-bin fdisk e2fsprogs' \
	--include='systemd-sysv udev dbus libpam-systemd ifupdown isc-dhcp-client netbase tzdata' \
	--include='cloud-init cloud-guest-utils openssh-server sudo'

# Without a locale, cloud-init compiles one at first boot.
echo LANG=C.UTF-8 >tree/etc/default/locale
rm -f tree/etc/ssh/ssh_host_* tree/var/lib/dbus/machine-id tree/etc/systemd/system/timers.target.wants/*
: >tree/etc/machine-id

# The partition table and the boot loader are made by the image's own programs.
# GRUB's core lies between the boot sector and the partition, which starts at 1 MiB.
mib=$(($(du -sm tree | cut -f1) * 5 / 4 + 256))
truncate -s $((1 + mib))M tree/disk
echo 'start=1MiB, type=linux, bootable' | chroot tree sfdisk --quiet /disk
mv tree/disk disk
chroot tree grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot/grub' \
	biosdisk part_msdos ext2 normal linux boot >core.img
dd if=tree/usr/lib/grub/i386-pc/boot.img of=disk bs=440 count=1 conv=notrunc status=none
dd if=core.img of=disk bs=512 seek=1 conv=notrunc status=none
mke2fs -q -F -t ext4 -L root -d tree -E offset=$((1 << 20)),nodiscard disk ${mib}M
qemu-img convert -f raw -O qcow2 disk image
