<?xml version="1.0" encoding="UTF-8"?>
<!--
  Every setting that Shunt has; docs/configuration.md describes them. Numbers are the defaults.
  After each edit, run "shunt check". Editors that know XSD complete names from shunt.xsd.
-->
<shunt version="1" probe_interval="250" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:noNamespaceSchemaLocation="shunt.xsd">

  <!-- One for each DPDK device: a PCI address such as 0000:3b:00.0, or a vdev's name. -->
  <port device="net_af_packet0" address="192.0.2.10/24" gateway="192.0.2.1" mtu="1500"/>

  <!--
    Where peers connect, and who may. With encryption disabled, anyone on the path can read and
    alter messages; for TLS, write certificate="host.pem" key="host.key" ca="ca.pem" in its place.
    TRANSPORT routes lead only to addresses in transport_allow.
  -->
  <endpoint address="192.0.2.10:4022" allow="192.0.2.0/24 198.51.100.7" encryption="disabled"
            message_forwarding="enabled" message_forward_size="256"
            transport_allow="192.0.2.128/25" learned_allow="192.0.2.128/25"
            max_connections="131072" max_hops="4096" drain_seconds="5"
            handshake_seconds="10" tls_memory="4096"/>

  <!--
    Unmodified SQL Servers dial this address, and are joined to wherever msdb routes the service.
    They arrive there from one of the addresses in "source", by default the port's own.
  -->
  <passthrough address="192.0.2.11:4022" allow="192.0.2.0/24" service="//shop/Ledger"
               broker_instance="c41d9e07-3b58-4a12-b6f0-8d27e5a91c34" source="192.0.2.12/31"/>
  <passthrough_settings max_flows="131072" max_hops="1024" hold_seconds="20" idle_seconds="7440"
                        rest_seconds="120" drain_seconds="30"/>

  <!-- A real SQL Server cannot read Shunt's frames, so it is never sent one. -->
  <sql_server address="tcp://192.0.2.50:4022" tds="192.0.2.50:1433" user="shunt"
              password_file="db.secret" ca="company-ca.pem" dials_from="192.0.2.51"/>

  <!-- The table for messages from outside. A pure forwarder needs no other database. -->
  <database name="msdb">
    <!-- One database that has the service. -->
    <route name="OrdersEast" remote_service_name="//shop/Orders"
           broker_instance="0b9f4c1e-6a52-4d37-9c80-2f1d5e7a3b64" address="tcp://192.0.2.31:4022"/>

    <!-- The service, whichever broker instance the message names; ignored from 2031 on. -->
    <route name="Billing" remote_service_name="//shop/Billing" address="tcp://192.0.2.40"
           lifetime="2031-01-01T00:00:00"/>

    <!-- The passthrough listener's route. -->
    <route name="Ledger" remote_service_name="//shop/Ledger"
           broker_instance="c41d9e07-3b58-4a12-b6f0-8d27e5a91c34" address="tcp://192.0.2.50:4022"/>

    <!-- A mirrored pair. -->
    <route name="Stock" remote_service_name="//shop/Stock"
           broker_instance="5e2a7c44-90d1-4b6f-8a3e-71c9f0d2b815"
           address="tcp://192.0.2.32:4022" mirror_address="tcp://192.0.2.33:4022"/>

    <!-- Any other service: a database here if one has it, else the host in the service's name. -->
    <route name="AutoCreatedLocal" address="LOCAL"/>
    <route name="ByServiceName" address="TRANSPORT"/>
  </database>

  <!-- An application listens at "address". Only hosts in "allow" may send as this database. -->
  <database name="App" broker_instance="7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77"
            address="tcp://192.0.2.21:4022" allow="192.0.2.21">
    <service name="//shop/Web"/>
    <route name="AutoCreatedLocal" address="LOCAL"/>
    <route name="ToGateway" address="tcp://192.0.2.2:4022"/>
  </database>
</shunt>
