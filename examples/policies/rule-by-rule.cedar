// Auto-close is off, except for the rules listed here. Add one at a time, as `demur fit` earns your trust.
@id("routine-rules")
permit (principal, action == Action::"automate", resource)
when { resource.format == "wazuh" && ["31101", "2902"].contains(resource.rule) };
