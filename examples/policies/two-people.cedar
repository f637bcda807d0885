// Add this to your policy: a destructive call needs approvals from two different people.
@id("two-people-to-destroy")
forbid (principal, action == Action::"unattended", resource)
when { resource.effect == "destroy" && resource.approvers < 2 };
