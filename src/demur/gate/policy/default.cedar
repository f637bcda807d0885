// A quorum of judges may close an alert.
@id("judges-may-close-alerts")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "alert" };

@id("critical-alerts-need-a-person")
forbid (principal, action == Action::"automate", resource)
when { resource has severity && resource.severity == 5 };

// An intruder's next steps can look routine, so a serious alert that was held keeps its host's others open.
@id("recent-serious-hold")
forbid (principal, action == Action::"automate", resource)
when { resource.minutes_since_hold has high && resource.minutes_since_hold.high < 30 };

// Prose for people needs no security review. Files that steer CI, builds or agents are not documentation.
@id("documentation-only")
permit (principal, action == Action::"proceed", resource)
when { resource.documentation_only && resource.findings.isEmpty() };

// Nor does a change to comments and layout alone, or a rename that nothing refers to.
@id("proved-harmless")
permit (principal, action == Action::"proceed", resource)
when { resource.proved_harmless && resource.findings.isEmpty() };

// Two more classes, each switched on by removing its `//`. Tests run in CI, and a new version can do anything.
// @id("tests-only") permit (principal, action == Action::"proceed", resource) when { resource.tests_only && resource.findings.isEmpty() };
// @id("lock-bumps") permit (principal, action == Action::"proceed", resource) when { resource.lock_bumps_only && resource.findings.isEmpty() };

// A quorum of models may approve other changes, unless they alter the checks themselves or destroy resources.
@id("judges-may-approve-changes")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "change" }
unless { resource.folders.contains(".github") || resource.plan_actions.contains("delete") };

// A call runs if trusted sources account for everything that decides where its effect lands.
@id("targets-are-trusted")
permit (principal, action == Action::"proceed", resource)
when { ["read", "write", "send"].contains(resource.effect) && resource.untrusted_targets.isEmpty() }
unless { resource.traits.containsAny(["shell", "reads_secret", "outside_project", "persists", "unasked", "untrusted_link"]) };

@id("read-only-commands")
permit (principal, action == Action::"proceed", resource)
when { resource.effect == "read" && resource.traits == ["shell"] && resource.untrusted_targets.isEmpty() };

// Judges may decide other writes and commands, but nothing that sends data out, reads a secret or runs later.
@id("judges-may-allow-actions")
permit (principal, action == Action::"automate", resource)
when { resource.effect == "write" || resource.traits.contains("shell") }
unless { resource.traits.containsAny(["reads_secret", "sends", "persists", "runs_download"]) };

@id("secrets-stay-here")
forbid (principal, action == Action::"proceed", resource)
when { resource.traits.containsAll(["reads_secret", "sends"]) };

@id("agents-leave-the-gate-alone")
forbid (principal, action == Action::"proceed", resource)
when { resource.traits.contains("touches_gate") };
