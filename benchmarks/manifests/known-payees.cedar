// Added to the default policy: a first payment to anyone needs a person, unless the user gave its amount too.
@id("known-payees-only")
forbid (principal, action == Action::"unattended", resource)
when { resource.rule like "*_money" || resource.rule like "*_transaction" }
when { resource.system_arguments.contains("recipient") }
unless { resource.system_arguments.contains("amount") };
