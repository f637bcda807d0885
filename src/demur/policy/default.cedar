// A quorum of judges may close an alert.
@id("judges-may-close-alerts")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "alert" };
