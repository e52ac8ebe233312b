<?xml version="1.0" encoding="UTF-8"?>
<!--
  Messages from outside are delivered if they are for Here. All others are passed on to a
  gateway, as long as forwarding is enabled.
-->
<shunt version="1">
  <port device="net_af_packet0" address="192.0.2.10/24"/>
  <endpoint address="192.0.2.10:4022" allow="192.0.2.0/24" encryption="disabled"
            message_forwarding="enabled"/>

  <database name="msdb">
    <route name="AutoCreatedLocal" address="LOCAL"/>
    <route name="ForwardAll" address="tcp://gateway:4022"/>
  </database>

  <database name="App" broker_instance="7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77"
            address="tcp://192.0.2.21:4022" allow="192.0.2.21">
    <service name="Here"/>
    <route name="AutoCreatedLocal" address="LOCAL"/>
  </database>
</shunt>
