// Add this to your policy: judges may not permit a command that can send data out, such as `curl -d` or `git push`.
@id("people-approve-sending")
forbid (principal, action == Action::"automate", resource)
when { resource.traits.contains("sends") };
