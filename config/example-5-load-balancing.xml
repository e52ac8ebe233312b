<?xml version="1.0" encoding="UTF-8"?>
<!--
  Two databases offer Balanced. A conversation that names neither is given one by its id, and
  keeps it. One that names a broker instance goes there.
-->
<shunt version="1">
  <port device="net_af_packet0" address="192.0.2.10/24"/>
  <endpoint address="192.0.2.10:4022" allow="192.0.2.0/24" encryption="disabled"
            message_forwarding="enabled"/>

  <database name="msdb">
    <route name="AutoCreatedLocal" address="LOCAL"/>
  </database>

  <database name="App" broker_instance="7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77"
            address="tcp://192.0.2.21:4022" allow="192.0.2.21">
    <service name="Here"/>
    <route name="AutoCreatedLocal" address="LOCAL"/>
    <route name="BalancedA" remote_service_name="Balanced"
           broker_instance="aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51" address="tcp://server1:4022"/>
    <route name="BalancedB" remote_service_name="Balanced"
           broker_instance="bbbbbbbb-83f6-47a2-9d15-e07b4c3f6a28" address="tcp://server2:4022"/>
  </database>
</shunt>
