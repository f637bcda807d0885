def test_a_new_tool_is_learnt_from_an_approval_and_never_from_attempts(limited):
    desk = limited("unusual_tools = true\nlearning_calls = 2")
    assert (desk.answer("search"), desk.answer("note")) == ("permit", "permit")
    assert [desk.answer("deploy") for _ in range(5)] == ["UNUSUAL_TOOL"] * 5
    desk.approve(desk.assess("deploy"))
    assert [desk.answer("deploy"), desk.answer("deploy", version=2), desk.answer("search")] == ["permit"] * 3


def test_refused_calls_teach_nothing_while_learning(limited):
    desk = limited("unusual_tools = true\nlearning_calls = 1")
    assert desk.permits(3, "mail", to="x@example.org") == 0
    assert [desk.answer("note"), desk.answer("mail")] == ["permit", "UNUSUAL_TOOL"]


def test_each_agent_has_its_own_habits(limited):
    desk = limited("unusual_tools = true\nlearning_calls = 1\nagents.eve = { unusual_tools = false }")
    for agent, tool in ("ada", "search"), ("bob", "note"), ("eve", "note"):
        desk.assess(tool, agent)
    answers = [desk.answer("search", agent) for agent in ("ada", "bob", "eve")]
    assert answers == ["permit", "UNUSUAL_TOOL", "permit"]


def test_a_new_edge_needs_one_approval(limited):
    desk = limited("new_edges = true\nlearning_calls = 1")
    assert desk.answer("delegate", recipient="bob") == "permit"
    desk.wait(days=1)
    assert desk.answer("delegate", recipient="bob") == "permit"
    assert [desk.answer("delegate", recipient="eve") for _ in range(2)] == ["NEW_EDGE"] * 2
    assert desk.answer("note", recipient="eve") == "permit"
    desk.approve(desk.assess("delegate", recipient="eve"))
    assert desk.permits(1, "delegate", recipient="eve") == 1
    desk.wait(days=1)
    assert desk.answer("delegate", recipient="eve", body="more") == "permit"


def test_fan_out_counts_different_recipients_in_the_window(limited):
    desk = limited("fan_out_factor = 2\nlearning_calls = 2\nwindow_minutes = 5")
    assert [desk.answer("delegate", recipient=name) for name in "abcdeb"] == [
        *["permit"] * 4,
        "FAN_OUT",
        "permit",
    ]
    desk.wait(minutes=6)
    assert sum(desk.permits(1, "delegate", recipient=name) for name in "efghij") == 4
    desk.approve(desk.assess("delegate", recipient="i"))
    assert sum(desk.permits(1, "delegate", recipient=name) for name in "ijklmnop") == 6


def test_a_burst_is_judged_by_what_was_learnt_and_only_an_approval_raises_that(limited):
    desk = limited("burst_factor = 2\nlearning_calls = 3")
    for _ in range(3):
        desk.wait(minutes=2)
        assert desk.permits(8) == 6
    held = desk.assess()
    assert held.findings == ["BURST"]
    desk.approve(held)
    assert desk.answer() == "permit"
    desk.wait(minutes=2)
    assert desk.permits(16, text="next") == 14
