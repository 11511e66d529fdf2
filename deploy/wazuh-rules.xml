<!-- Levels for coilwarden's EVE alerts, which Wazuh's own rule for Suricata (86601) puts all at 3. -->
<group name="ids,coilwarden,">
  <rule id="119000" level="3">
    <if_sid>86601</if_sid>
    <field name="alert.signature_id">^1900\d\d\d$</field>
    <description>coilwarden: $(alert.signature)</description>
  </rule>
  <rule id="119001" level="7">
    <if_sid>119000</if_sid>
    <field name="alert.metadata.severity">medium</field>
    <description>coilwarden: $(alert.signature)</description>
  </rule>
  <rule id="119002" level="12">
    <if_sid>119000</if_sid>
    <field name="alert.metadata.severity">high</field>
    <description>coilwarden: $(alert.signature)</description>
  </rule>
  <rule id="119003" level="15">
    <if_sid>119000</if_sid>
    <field name="alert.metadata.severity">critical</field>
    <description>coilwarden: $(alert.signature)</description>
  </rule>
</group>
