"""Interleaves a simulated user's actions with a seeded schedule of link faults."""

from tests.faulty_link import generate_schedule


def generate_link_states(link, seed, action_count, wait_until_idle):
    """Yield `action_count` times, each after one step of the schedule for `seed`. The caller acts each time.

    While the link works, `wait_until_idle` is called between actions, as a user waits for the result. During
    a fault the user does not wait. The link is restored at the end.
    """
    is_working = True
    for step in generate_schedule(seed, action_count):
        if step == "restore":
            link.restore()
            is_working = True
        if is_working:
            wait_until_idle()
        link.apply_step(step)
        is_working &= step in (None, "restore", "reset")
        yield
    link.restore()
    wait_until_idle()
