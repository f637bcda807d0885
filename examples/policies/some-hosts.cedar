// Judges may close alerts up to low severity. An alert with no severity stays with a person.
@id("low-severity")
permit (principal, action == Action::"automate", resource)
when { resource has severity && resource.severity <= 2 };

// Not on the database server, though an approval still counts there.
@id("database-needs-a-person")
forbid (principal, action == Action::"automate", resource)
when { resource.targets.contains("db-01") };

// Nothing closes an alert about a new account: no judge, no approval.
@id("never-close-new-accounts")
forbid (principal, action == Action::"proceed", resource)
when { resource.hasTag("rule.groups") && resource.getTag("rule.groups").contains("adduser") };
