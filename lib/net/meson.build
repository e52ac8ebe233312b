net = declare_dependency(
  dependencies: [base, dpdk],
  link_with: static_library('net',
    files(
      'arp.c',
      'checksum.c',
      'flow.c',
      'host.c',
      'icmp.c',
      'merge.c',
  'neighbour.c',
      'net.c',
      'path.c',
      'port.c',
      'receive.c',
      'translate.c',
      'transmit.c',
    ),
    dependencies: [base, dpdk]))
