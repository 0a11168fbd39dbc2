"""What every command shares."""

import io
import logging
from contextlib import redirect_stderr

from parl.cli.command import command


def test_a_note_goes_through_a_progress_bar_that_has_taken_over_stderr(capsys):
    above_the_bar = io.StringIO()
    with command():
        with redirect_stderr(above_the_bar):
            logging.getLogger("parl.training").info("During the bar.")
        logging.getLogger("parl.training").info("After it.")

    assert above_the_bar.getvalue() == "During the bar.\n"
    assert capsys.readouterr().err == "After it.\n"
