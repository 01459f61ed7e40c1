"""`make install`, `make uninstall` and `make deb`, the manual page, the completion, and use without root."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, DEADLINE, LAUNCH, ROOT, environment, launch


def call(*words, **options) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=DEADLINE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*words) -> None:
    """Builds nothing, since other tests are using the programs."""
    build = os.path.relpath(BUILD, ROOT)
    variables = {"CUDA": int((BUILD / "libexec/millrace/millrace-cuda.so").exists()), "BUILD": build}
    assignments = [f"{name}={value}" for name, value in variables.items()]
    command = ["make", "-C", ROOT, "--old-file=all", *assignments, *words]
    call(*command, env=environment({"MAKEFLAGS": ""}), umask=0o077)


def files(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def commands() -> list[str]:
    return re.findall(r"^  ([a-z]+) ", launch("--help").stdout, re.MULTILINE)


def test_an_installation_trains_wherever_it_is_moved(tmp_path, run):
    make("install", f"DESTDIR={tmp_path}/a stage", "PREFIX=/opt/millrace")
    moved = (tmp_path / "a stage/opt/millrace").rename(tmp_path / "moved")
    assert {"share/man/man1/launch.1", "share/doc/millrace/docs/settings.md"} < files(moved)
    assert all(path.stat().st_mode & 0o022 == 0 and path.stat().st_mode & 0o004 for path in moved.rglob("*"))
    (tmp_path / "link").symlink_to(moved / "bin/launch")
    assert "Finished at step 2" in call(tmp_path / "link", run.file, "--set=run.steps=2", env=environment())


def test_uninstalling_removes_ours_and_nothing_else(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    theirs = {"bin/other", "share/doc/millrace/examples/runs/classify/metrics.jsonl"}
    for name in theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    make("uninstall", f"PREFIX={tmp_path}")
    assert files(tmp_path) == theirs
    make("uninstall", f"PREFIX={tmp_path}/never")


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is no Debian system")
def test_the_package_names_its_libraries_and_belongs_to_root(tmp_path):
    make("install", f"DESTDIR={tmp_path}/tree", "PREFIX=/usr")
    call(ROOT / "packaging/deb.sh", tmp_path / "tree", "1.0", tmp_path / "millrace.deb")
    depends = call("dpkg-deb", "--field", tmp_path / "millrace.deb", "Depends")
    assert "libzmq5" in depends and "libcurl" in depends and "libprotobuf-c1" in depends
    assert not re.search("cuda|cudnn|nccl|-dev", depends)
    listing = call("dpkg-deb", "--contents", tmp_path / "millrace.deb")
    assert re.search(r"^-rwxr-xr-x root/root .* \./usr/bin/launch$", listing, re.MULTILINE)


def test_the_manual_has_every_command_with_its_options():
    manual = (BUILD / "share/man/man1/launch.1").read_text().replace("\\-", "-")
    sections = {section.split()[0]: section for section in manual.split("\n.SS launch ")[1:]}
    assert list(sections) == commands()
    for command, section in sections.items():
        options = re.findall(r"^  (--[a-z-]+)", launch(command, "--help").stdout, re.MULTILINE)
        assert [*re.findall(r"^\.BI (--[a-z-]+)", section, re.MULTILINE), "--help"] == options


def complete(line: str, folder: Path) -> set[str]:
    script = '. "$1"; shift; COMP_WORDS=(launch "$@"); COMP_CWORD=$#; _launch; echo "${COMPREPLY[*]}"'
    words = [piece for word in line.split(" ") for piece in re.findall("=|[^=]+", word) or [""]]
    file = BUILD / "share/bash-completion/completions/launch"
    return set(call("bash", "-c", script, "bash", file, *words, cwd=folder).split())


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("st", {"status", "stop", "start.toml"}),
        ("init cl", {"classify"}),
        ("init --data x mu", {"multilabel"}),
        ("restart start.toml --set a=b lo", {"loader", "logger"}),
        ("start.toml --fr", {"--fresh", "--from"}),
        ("status x --", {"--set", "--json", "--help"}),
        ("eval x --checkpoint ", {"best", "last"}),
        ("eval x --checkpoint=b", {"best"}),
        ("x --set optimizer.ki", {"optimizer.kind="}),
        ("x --set optimizer.kind=ad", {"adam", "adamw"}),
        ("x --set=model.sync_bn=", {"true", "false"}),
        ("x --set data.train=", set()),
    ],
)
def test_completion(tmp_path, line, offered):
    for name in ("start.toml", "start.txt"):
        (tmp_path / name).touch()
    assert complete(line, tmp_path) == offered


def test_completion_knows_every_command(tmp_path):
    assert complete("", tmp_path) == set(commands())


def as_ordinary_user(*words) -> subprocess.CompletedProcess:
    """Root, too, is held to the files' permissions."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    return subprocess.run(
        [*prefix, LAUNCH, *words], capture_output=True, text=True, env=environment(), timeout=DEADLINE
    )


def test_a_recipe_in_a_folder_that_is_not_ours_is_explained(run):
    run.folder.parent.mkdir(mode=0o555)
    assert "Permission denied; set run.dir" in as_ordinary_user(run.file).stderr


def test_the_check_fails_on_a_file_that_is_not_ours_as_a_run_would(new_run, dataset, tmp_path):
    data = shutil.copytree(dataset / "train", tmp_path / "data")
    (data / "red/000.jpg").chmod(0)
    done = as_ordinary_user("check", new_run(settings={"data.train": data}).file)
    assert "000.jpg: it cannot be read: Permission denied" in done.stdout
    assert done.returncode == 1
