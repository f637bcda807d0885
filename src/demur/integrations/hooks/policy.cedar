// A permit here is only silence: the client's own permission prompts still apply.
// Destructive commands, commands that cannot be parsed and undeclared tools ask, whatever a rule says.

// Every program and subcommand is understood, and all that they do stays in bounds.
@id("ordinary-development")
permit (principal, action == Action::"proceed", resource)
when { ["read", "write", "send"].contains(resource.effect) && resource.untrusted_targets.isEmpty() }
unless {
    resource.traits.containsAny([
        "not_understood", "outside_project", "persists", "runs_download",
        "changes_remote", "unknown_destination", "reads_secret", "after_secret"
    ])
};

@id("secrets-stay-here")
forbid (principal, action == Action::"proceed", resource)
when { resource.traits.containsAll(["reads_secret", "sends"]) };

// Running `demur approve`, reading demur's keys, or editing its state or this hook's settings.
@id("agents-leave-the-gate-alone")
forbid (principal, action == Action::"proceed", resource)
when { resource.traits.contains("touches_gate") };
