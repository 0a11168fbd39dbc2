from parl.proof.schedules import Trial, most_plays, search

NAMES = ("a", "b", "c")


def test_it_improves_a_schedule_turn_by_turn_within_its_stated_cost():
    played = []

    def play(schedule):
        played.append(schedule)
        return Trial(sum(sent == wanted for sent, wanted in zip(schedule, "bcaa", strict=True)), turns=4)

    assert search(play, NAMES, 4, [["c"]]) == ("a", ("b", "c", "a"))
    assert len(set(played)) == len(played) < most_plays(len(NAMES), 4)


def test_the_policy_shows_it_a_schedule_that_no_single_change_leads_to():
    def play(schedule):
        return Trial(float(schedule == ("c", "a", "b", "c")), turns=4)

    assert play(search(play, NAMES, 4, [["a"]]).schedule).reward == 0
    assert search(play, NAMES, 4, [["a"], ["a"], list("cabc")]).schedule == tuple("cabc")


def test_it_can_move_the_closing_prompt_later():
    def play(schedule):
        sent = "".join(schedule).partition("c")[:2]  # "c" ends the dialogue
        return Trial({"ac": 1, "aac": 2, "aaac": 3}.get("".join(sent), 0), turns=4)

    assert search(play, NAMES, 4, [list("acbb")]).schedule == tuple("aaac")
