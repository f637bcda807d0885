// A quorum of judges may close an alert unless its sensor calls it critical.
@id("judges-may-close-alerts")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "alert" }
unless { resource has severity && resource.severity >= 5 };
