from napari_cellfate.gui.undo_stack import MAX_UNDO_STEPS, UndoStack


def test_undo_and_redo_are_bounded_and_a_new_step_discards_redo():
    stack, value = UndoStack(), MAX_UNDO_STEPS + 5
    for previous in range(value):
        stack.push_step(f"to {previous + 1}", previous)
    for _ in range(100):
        value = stack.pop_step(value)
    assert (value, stack.get_title(), stack.get_title(redo=True)) == (5, "", "to 6")
    assert stack.pop_step(value, redo=True) == 6
    stack.push_step("other", 6)
    assert (stack.get_title(), stack.get_title(redo=True)) == ("other", "")
