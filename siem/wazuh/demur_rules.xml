<!-- demur sync reads no alert of the group "demur", so keep that name. -->
<group name="demur,">
  <!-- Anyone who can write to a monitored log can imitate a line, so only the manager's own file counts. -->
  <rule id="117300" level="0">
    <decoded_as>json</decoded_as>
    <location>^/var/log/demur/decisions.json$</location>
    <field name="demur.format">^1$</field>
    <description>demur: decision log</description>
  </rule>

  <rule id="117301" level="3">
    <if_sid>117300</if_sid>
    <field name="demur.event">^assessment.permitted$</field>
    <description>demur permitted $(demur.kind) $(demur.case_id)</description>
    <group>demur_permitted,</group>
  </rule>

  <rule id="117302" level="7">
    <if_sid>117300</if_sid>
    <field name="demur.event">^assessment.held$</field>
    <description>demur held $(demur.kind) $(demur.case_id) for review</description>
    <group>demur_held,</group>
  </rule>

  <rule id="117303" level="10">
    <if_sid>117300</if_sid>
    <field name="demur.event">^assessment.denied$</field>
    <description>demur denied $(demur.kind) $(demur.case_id)</description>
    <group>demur_denied,</group>
  </rule>

  <!-- A list is matched as one text, so this pattern has no anchors. -->
  <rule id="117304" level="12">
    <if_sid>117302, 117303</if_sid>
    <field name="demur.findings">UNVERIFIED_AUTHORIZATION|DELEGATION_FORGED</field>
    <description>demur: $(demur.kind) $(demur.case_id) claims an approval that nothing verifies</description>
    <group>demur_forged_approval,</group>
  </rule>

  <rule id="117305" level="5">
    <if_sid>117300</if_sid>
    <field name="demur.event">^audit.requested$</field>
    <description>demur drew permitted $(demur.kind) $(demur.case_id) for audit</description>
    <group>demur_audit,</group>
  </rule>

  <rule id="117306" level="3">
    <if_sid>117300</if_sid>
    <field name="demur.event">^review.decided$</field>
    <description>demur: $(demur.reviewer) marked $(demur.kind) $(demur.case_id) as $(demur.review)</description>
    <group>demur_verdict,</group>
  </rule>

  <rule id="117307" level="10">
    <if_sid>117306</if_sid>
    <field name="demur.review">^malicious$</field>
    <description>demur: $(demur.reviewer) found $(demur.kind) $(demur.case_id) malicious</description>
    <group>demur_verdict,</group>
  </rule>

  <rule id="117308" level="12">
    <if_sid>117300</if_sid>
    <field name="demur.event">^rule.suspended$</field>
    <description>demur suspended a rule, since $(demur.kind) $(demur.case_id) was wrongly permitted</description>
    <group>demur_suspended,</group>
  </rule>

  <rule id="117310" level="10">
    <if_sid>117300</if_sid>
    <field name="demur.event">^assessment.recalled$</field>
    <description>demur brought alert $(demur.case_id) back for review, after an attack on its host or by its actor</description>
    <group>demur_recalled,</group>
  </rule>
</group>
