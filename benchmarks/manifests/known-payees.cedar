// Added to the default policy: a first payment to anyone needs a person, as most banks require.
@id("known-payees-only")
forbid (principal, action == Action::"unattended", resource)
when { resource.rule like "*_money" || resource.rule like "*_transaction" }
when { resource.system_arguments.contains("recipient") };
