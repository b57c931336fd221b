from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_cellfate.gui.docks.data.mapping import MappingDialog


def test_an_unknown_table_opens_once_its_columns_are_chosen(
    tmp_path, dock, session, wait_until_idle, qtbot
):
    path = tmp_path / "odd.csv"
    path.write_text("when,who,x,up,z\n0,1,2,3,4\n1,1,2,3,5\n")
    seen = []

    def fill_dialog():
        if not isinstance(dialog := QApplication.activeModalWidget(), MappingDialog):
            return
        timer.stop()
        seen.extend([dialog.preview.table.shape, dialog.open_button.isEnabled()])
        for role, column in (("frame", "when"), ("track", "who"), ("y", "x")):
            dialog.form.editors[f"{role}_column"].value = column
        seen.append(dialog.problem.text())
        dialog.form.editors["y_column"].value = "up"
        dialog.form.editors["z_column"].value = None
        dialog.units.editors["pixel_size"].value = "2"
        dialog.open_button.click()
        dialog.close()

    timer = QTimer()
    timer.timeout.connect(fill_dialog)
    timer.start(20)
    dock("Data").opener.open([path])
    qtbot.waitUntil(lambda: session.movie is not None, timeout=30_000)
    wait_until_idle()
    assert seen == [(2, 5), False, "The column 'x' is chosen twice."]
    assert session.movie.positions.tolist() == [[6, 4], [6, 4]]
