// A quorum of judges may close an alert.
@id("judges-may-close-alerts")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "alert" };

// Prose for people needs no security review. Files that steer CI, builds or agents are not documentation.
@id("documentation-only")
permit (principal, action == Action::"proceed", resource)
when { resource.documentation_only && resource.findings.isEmpty() };

// A quorum of models may approve other changes, unless they alter the checks themselves or destroy resources.
@id("judges-may-approve-changes")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "change" }
unless { resource.folders.contains(".github") || resource.plan_actions.contains("delete") };
