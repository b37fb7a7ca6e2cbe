# `make dist` fills in the variables. STAGE is a tree made by `make install`.
name: egressbox
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
maintainer: egressbox maintainers
homepage: https://github.com/egressbox/egressbox
description: |
  sandbox whose only way out is a filtering proxy
  Runs a command so that it reaches only the hosts that you allow, with any client.
recommends:
  - bubblewrap (>= 0.6)
  - ca-certificates
contents:
  - src: ${STAGE}/usr
    dst: /usr
    type: tree
    expand: true
  - src: packaging/apparmor/egressbox
    dst: /usr/share/egressbox/apparmor/egressbox
    file_info:
      mode: 0644
scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
