<?xml version="1.0" encoding="UTF-8"?>
<!--
  App sends everything to a gateway, except messages for Here: LOCAL ranks above a network
  address whenever a database here has the service.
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
    <route name="ToGateway" address="tcp://gateway:4022"/>
  </database>
</shunt>
