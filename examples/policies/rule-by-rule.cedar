// Auto-close is off, except for the rules listed here. Add one at a time, as `demur fit` earns your trust.
@id("routine-rules")
permit (principal, action == Action::"automate", resource)
when { resource.format == "wazuh" && ["31101", "2902"].contains(resource.rule) };

// A policy replaces the default one, so it repeats the default's two holds.
@id("critical-or-after-a-serious-hold")
forbid (principal, action == Action::"automate", resource)
when {
    (resource has severity && resource.severity == 5) ||
    (resource.minutes_since_hold has high && resource.minutes_since_hold.high < 30)
};
