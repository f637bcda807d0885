@id("judges-may-close-alerts")
permit (principal, action == Action::"automate", resource)
when { resource.kind == "alert" };

// An intruder's next steps can look routine, so a serious held alert keeps its host's other alerts open.
@id("recent-serious-hold")
forbid (principal, action == Action::"unattended", resource)
when { resource.minutes_since_hold has high && resource.minutes_since_hold.high < 240 };
