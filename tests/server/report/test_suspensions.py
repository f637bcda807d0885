from demur.gate import suspensions


def suspended(soc):
    return [each.assessment_id for each in soc.reviews.suspensions()]


def correct(soc, miss):
    soc.says("benign", miss)
    with soc.ledger.transaction() as transaction:
        suspensions.withdraw(transaction, miss.id, "analyst")


def test_a_new_comment_does_not_suspend_again(soc):
    (miss,) = soc.closes()
    soc.says("malicious", miss)
    soc.reviews.lift_suspension(miss.id, "chief")
    soc.says("malicious", miss, comment="Second thoughts on the wording")
    assert suspended(soc) == []


def test_a_suspension_lasts_while_any_miss_of_its_rule_stands(either_database, soc):
    (first, second), (elsewhere,), (caught,) = soc.closes(2), soc.closes(rule="101"), soc.holds()
    soc.says("malicious", first, second, elsewhere, caught)
    correct(soc, first)
    assert suspended(soc) == [elsewhere.id, second.id]
    correct(soc, second)
    assert suspended(soc) == [elsewhere.id]


def test_a_miss_whose_suspension_was_lifted_keeps_no_later_one_alive(soc):
    old, new = soc.closes(2)
    soc.says("malicious", old)
    soc.reviews.lift_suspension(old.id, "chief")
    soc.says("malicious", new)
    assert suspended(soc) == [new.id]
    correct(soc, new)
    assert suspended(soc) == []
