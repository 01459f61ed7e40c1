"""Small files that claim much, and files over a stated limit, are refused within little memory."""

import io
import os
import resource
import struct
import subprocess

import pytest
from harness import DEADLINE, LAUNCH, SANITIZED, launch
from loader_driver import DRIVER, Data, bmp, photo, png_chunk

MEMORY_CAP = 400 << 20
CPU_CAP = 20  # seconds, for work that takes milliseconds


def capped(*words) -> subprocess.CompletedProcess:
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
        if not SANITIZED:  # a sanitizer reserves terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    return subprocess.run(
        words, capture_output=True, text=True, errors="replace", preexec_fn=cap, timeout=DEADLINE
    )


def saved(kind: str, **options) -> bytes:
    file = io.BytesIO()
    photo(19, 21).save(file, kind, **options)
    return file.getvalue()


def claiming(kind: str, side: int) -> bytes:
    """A file of 19 x 21 (hexadecimal 13 x 15) pixels whose header gives that width and height."""
    if kind == "png":
        header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        return saved("PNG")[:8] + header + saved("PNG")[33:]
    if kind == "jpeg":
        return saved("JPEG", progressive=True).replace(b"\0\x15\0\x13", struct.pack(">HH", side, side), 1)
    if kind == "gif":
        return saved("GIF").replace(b"\x13\0\x15\0", struct.pack("<HH", side, side))
    if kind == "webp":
        lossless = saved("WEBP", lossless=True)
        return lossless[:21] + struct.pack("<I", (side - 1) * (1 + (1 << 14))) + lossless[25:]
    if kind == "tiff":
        wide = saved("TIFF").replace(
            struct.pack("<HHII", 256, 4, 1, 19), struct.pack("<HHII", 256, 4, 1, side)
        )
        return wide.replace(struct.pack("<HHII", 257, 4, 1, 21), struct.pack("<HHII", 257, 4, 1, side))
    return {"bmp": bmp(24, 0, b"", b"0", side, side), "ppm": b"P3 %d %d 255 0" % (side, side)}[kind]


@pytest.mark.parametrize(
    ("kind", "side", "message"),
    [
        *[(kind, 16000, "over the limit") for kind in ("png", "jpeg", "gif", "webp", "tiff", "bmp", "ppm")],
        *[(kind, 15000, "truncated") for kind in ("png", "jpeg", "bmp", "ppm")],
    ],
)
def test_an_image_is_refused_from_its_header(tmp_path, kind, side, message):
    (tmp_path / "image").write_bytes(claiming(kind, side))
    assert message in capped(DRIVER, "decode", tmp_path / "image").stderr


def sparse(path, size: int, start: bytes = b"") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(start)
    os.truncate(path, size)


def test_a_huge_image_file_is_a_bad_sample(tmp_path):
    data = Data(tmp_path)
    data.add("train/a/1.png", "train/b/1.png")
    sparse(tmp_path / "train/b/film.png", 1_000_000_001)
    data.index()
    done = capped(DRIVER, "check", "", tmp_path / "run.toml")
    assert "over the limit of 1.0 GB" in done.stdout


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", 2_000_000_001, "larger than 2.0 GB"),
        ("a.csv", "image" + ",c" * 100_000 + "\na,1\n", "over the limit of 100000 columns"),
        ("a.json", '{"images":' + "[" * 1_000_000, "nested more than 100 deep"),
    ],
    ids=["size", "columns", "nesting"],
)
def test_a_list_over_a_limit_is_refused(tmp_path, name, contents, message):
    if isinstance(contents, int):
        sparse(tmp_path / name, contents)
    else:
        (tmp_path / name).write_text(contents)
    (tmp_path / "run.toml").write_text(f"run.task = 'multilabel'\ndata.train = '{name}'\n")
    done = capped(DRIVER, "index", tmp_path / "run.toml")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"#" * 2_000_000, "larger than 1.0 MB"),
        (b"a = " + b"[" * 500_000, "is not valid TOML"),
        (b"a." * 400_000 + b"b = 1", "may nest too deeply"),
        (b"# caf\xe9\n", "run.task is missing"),
        ("# nothing\n".encode("utf-16-be"), "run.task is missing"),
        (b"\xef\xbb\xbf" * 2 + b'\nq = "\xc3"', ':2: unknown key "q"'),
        (b"a = \xef\xbb\xbf1", "is not valid TOML"),
    ],
    ids=["size", "arrays", "dots", "latin-1", "utf-16", "two-marks", "late-mark"],
)
def test_a_file_that_is_no_settings_is_refused(tmp_path, contents, message):
    (tmp_path / "run.toml").write_bytes(contents)
    done = capped(LAUNCH, "check", tmp_path / "run.toml")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_only_utf8_is_read_where_the_c_library_lacks_its_iconv_modules(run, tmp_path):
    modules = [f"module {name}// INTERNAL absent 0\n" for name in ("CP1252", "UTF-16LE")]
    (tmp_path / "gconv-modules").write_text("".join(modules))
    bare, text = {"GCONV_PATH": tmp_path}, "# café\n" + run.file.read_text()
    for encoding in ("cp1252", "utf-16"):
        run.file.write_text(text, encoding)
        message = run.command("check", env=bare, expect=2).stderr
        assert "run.toml is not UTF-8" in message and "save it as UTF-8" in message
    run.file.write_text(text, "utf-8-sig")
    run.command("check", env=bare)


def test_a_safetensors_header_over_the_limit_is_not_read(run):
    file = run.file.with_name("large.safetensors")
    sparse(file, 2_000_000_000, struct.pack("<Q", 1_999_999_000) + b"{")
    assert "over the format's limit" in capped(LAUNCH, run.file, "--from", file).stderr
    assert "over the format's limit" in launch(run.file, "--set", f"model.weights={file}", expect=2).stderr
