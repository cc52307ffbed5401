# The Debian package. packaging/dist sets the variables, and runs nfpm from the top of the checkout.
name: pacer
version: ${VERSION}
version_schema: none
arch: ${ARCH}
maintainer: Pacer maintainers <root@localhost>
section: admin
priority: optional
description: |
  run jobs in virtual machines, and finish them on time
  Pacer runs a job in its own virtual machine and finishes it by the time asked
  for, or says at once that it cannot and offers the earliest time it can.

  This package has the command line, the server and the host agent. Installing
  it starts neither service.
depends:
  - ${HOST_DEPENDS}
  - ca-certificates
  - squashfs-tools (>= 1:4.5)
  - systemd | systemd-standalone-sysusers | systemd-sysusers
suggests: [bash-completion, dnsmasq-base]
contents:
  - {src: "${ROOT}/usr", dst: /usr, type: tree, expand: true}
  - {src: "${ROOT}/settings/*", dst: /etc/pacer/, type: config, expand: true}
scripts:
  postinstall: packaging/debian/postinst
  preremove: packaging/debian/prerm
  postremove: packaging/debian/postrm
deb:
  compression: gzip
