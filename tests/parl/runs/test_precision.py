import pytest

from parl.runs.assembly import Access, assemble
from parl.runs.folder import Run
from parl.runs.preparing import prepare
from parl.runs.settings import Settings
from seq2seq.engine.int8 import available_kernels


@pytest.mark.slow
@pytest.mark.skipif(not available_kernels(), reason="int8 needs an x86 processor with AVX2")
@pytest.mark.parametrize(("had_int8", "precision"), [(True, "int8"), (False, "fp32")])
def test_a_run_names_the_precision_that_it_got_and_keeps_it(word_model, tmp_path, had_int8, precision):
    settings = Settings.from_flat({"responder": word_model, "data": ("sample",), "max_new_tokens": 2})
    with pytest.MonkeyPatch.context() as first_machine:
        if not had_int8:
            first_machine.setattr("seq2seq.local.choose_kernels", lambda: None)
        prepare(tmp_path / "run", settings, Access("cpu"))

    run = Run.open(tmp_path / "run")
    assert run.settings.models.precision == "auto"
    assert run.models["responder"]["precision"] == precision
    assert assemble(run, Access("cpu"), trained=False).agent.speaker.load().precision == precision
