import subprocess
import sys

import pytest

from scripts import run


@pytest.fixture
def installs(tmp_path, monkeypatch):
    """Gives the commands that the launcher would run before these arguments."""
    commands = []
    monkeypatch.setattr(run, "STAMP", tmp_path / "stamp")
    monkeypatch.setattr(run, "step", lambda what, command: commands.append(" ".join(command)))
    monkeypatch.setattr(run.shutil, "which", lambda name, path=None: name)
    monkeypatch.setattr(run.os, "execve", lambda *arguments: None)
    monkeypatch.setattr(run.signal, "signal", lambda *arguments: None)
    monkeypatch.setattr(run.subprocess, "run", lambda *arguments, **options: run.subprocess.CompletedProcess([], 0))

    def launch(line):
        commands.clear()
        run.main(line.split())
        return commands

    return launch


def test_it_installs_only_what_a_job_needs_and_only_once(installs):
    assert installs("envmap demo")[-1].endswith("--editable .")
    assert not installs("envmap eval crossing")
    assert installs("envmap render crossing --out walk.MP4")[-1].endswith(".[video]")
    assert installs("envmap fewshot predict")[-1].endswith(".[images,video]")
    assert not installs("envmap demo")
    assert "dev" in installs("pytest")[-1].split()[-1]


def test_the_small_torch_replaces_the_large_one_and_is_remembered(installs):
    assert run.CPU_INDEX not in installs("envmap demo")[-1]
    made, installed = installs("--cpu envmap demo")
    assert "venv --clear" in made
    assert run.CPU_INDEX in installed
    (installed,) = installs("envmap fewshot predict")
    assert run.CPU_INDEX in installed


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl-C as POSIX does")
def test_without_exec_the_launcher_waits_for_a_command_that_is_saving(tmp_path):
    """Windows has no exec, so there the command is a child, and both hear Ctrl-C."""
    job = "import os, signal, time; signal.signal(2, signal.SIG_IGN); os.killpg(0, 2); time.sleep(1); print('saved')"
    launcher = (
        "import signal, sys; from scripts import run; signal.signal(2, signal.default_int_handler);"
        "run.set_up = run.os.execve = lambda *arguments: None;"
        f"sys.exit(run.main([sys.executable, '-c', {job!r}]))"
    )
    done = subprocess.run([sys.executable, "-c", launcher], cwd=run.ROOT, capture_output=True, start_new_session=True)
    assert (done.returncode, done.stdout) == (0, b"saved\n")
