<?xml version="1.0" encoding="UTF-8"?>
<!-- For Pktgen-DPDK (docs/pktgen.md). Change the two devices; the addresses are RFC 2544's. -->
<shunt version="1">
  <port device="net_af_packet0" address="198.18.0.1/24"/>
  <port device="net_af_packet1" address="198.19.0.1/24"/>
  <passthrough address="198.18.0.1:4022" allow="198.18.0.2" service="Pktgen"/>
  <database name="msdb">
    <route name="Pktgen" remote_service_name="Pktgen" address="tcp://198.19.0.2:4022"/>
  </database>
</shunt>
