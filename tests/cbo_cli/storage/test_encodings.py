"""Text is read in the encoding that it was written in, and rows are added in the same one."""

import itertools
import random

import pytest

from cbo_cli import Study
from cbo_cli.logs.append import appending
from cbo_cli.logs.load import Flags, load_log
from cbo_cli.storage.encodings import detect_encoding
from core.errors import InputError
from core.problem import Knob, Problem
from tests.support.cli import cbo, cbo_json
from tests.support.logs import column, noticed, saved

WIDE = ("utf-16-le", "utf-16-be")
FORMS = [
    *((codec, "") for codec in ("cp1252", "utf-8")),
    *((codec, "\ufeff") for codec in ("utf-8", *WIDE, "utf-32-le", "utf-32-be")),
]
# Lone signs, which look like noise to a detector, and names that look like the start of another format.
WESTERN = ("x", "T (°C)", "µ", "é", "m²", "±", "‰", "ÄÖÜ", "São", "„weiß“", "MZ", "OTTO", "encoding: cp1251")
OTHER = ("Δt", "℃", "温度", "выход")
PAGES = {
    "windows-1251": ("раствор", "выход", "вода", "эфир"),
    "windows-1250": ("rozpuszczalnik", "wydajność", "żółć", "ľad"),
    "shift-jis": ("溶媒", "収率", "ポリ", "ソーダ"),  # The second bytes of ポ and ソ are | and a backslash.
}


def table_in(page):
    knob, target, first, second = PAGES[page]
    return f"{knob};{target}\r\n{first};1\r\n{second};2\r\n{first};3\r\n"


@pytest.mark.parametrize(("codec", "mark"), FORMS)
def test_short_tables_read_back_as_written(codec, mark):
    names = WESTERN if codec == "cp1252" else WESTERN + OTHER
    for name, separator, rows, end in itertools.product(names, ",;\t", (1, 2, 40), ("\n", "\r\n")):
        lines = [(name, "Y"), *((str(at), str(at / 8)) for at in range(rows))]
        text = "".join(separator.join(line) + end for line in lines)
        data = (mark + text).encode(codec)
        encoding = detect_encoding(data, "log")
        assert (encoding.decode(data), encoding.mark) == (text, mark.encode(codec))


@pytest.mark.parametrize(("codec", "mark"), FORMS)
def test_small_random_logs_are_read_and_appended_to_in_their_own_encoding(tmp_path, codec, mark):
    words = ("„weiß“", "°C", "µ", "é", "5 µg ± é", "Größe", "plain")
    for seed in range(60):
        chance = random.Random(seed)
        knob, *labels = chance.sample(words, chance.randint(2, 4))
        separator, end = chance.choice(",;\t"), chance.choice(["\n", "\r\n"])
        rows = [(chance.choice(labels), chance.randrange(1000)) for _ in range(chance.randint(1, 6))]
        text = mark + "".join(f"{first}{separator}{second}{end}" for first, second in [(knob, "Y"), *rows])
        path = saved(tmp_path, text.encode(codec))
        problem = Problem("Y", "maximize", (Knob(knob, choices=words),), designed=True)
        added = chance.choice(words)
        with appending(path, problem) as writer:
            writer.add_measurement({knob: added}, {"Y": 7})
        assert path.read_bytes() == f"{text}{added}{separator}7{end}".encode(codec)
        log = load_log(path, problem)
        read = [words[int(code)] for code in column(log, knob)]
        assert list(zip(read, column(log, "Y"), strict=True)) == [*rows, (added, 7)]


@pytest.mark.parametrize("codec", WIDE)
def test_utf_16_without_a_mark_is_refused_until_it_is_named(tmp_path, codec):
    path = saved(tmp_path, "x,Y\n1,2\n3,4\n".encode(codec))
    result = cbo("suggest", path, "--target", "Y", "--maximize")
    assert result.code == 2 and "--encoding" in result.stderr
    assert column(load_log(path, Flags("Y", "maximize"), encoding=codec), "x") == [1, 3]


@pytest.mark.parametrize("flags", [(), ("--encoding", "utf-8")])
def test_bytes_that_cannot_be_decoded_are_bad_input_and_stay_as_they_are(tmp_path, flags):
    data = b"x,Y\n1,2\n\x81,4\n"
    path = saved(tmp_path, data)
    result = cbo("suggest", path, "--target", "Y", "--maximize", "--append", *flags)
    assert result.code == 2 and "log.csv" in result.stderr and "--encoding" in result.stderr
    assert path.read_bytes() == data


@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
def test_one_accent_far_down_a_long_file_decides(codec):
    text = "x,Y\n" + "1,2\n" * 200_000 + "é,3\n" + "1,2\n" * 1000
    assert detect_encoding(text.encode(codec), "log").codec == codec


@pytest.mark.parametrize("page", PAGES)
def test_a_named_code_page_is_read_and_appended_to(tmp_path, page):
    knob, target, *labels = PAGES[page]
    log = saved(tmp_path, table_in(page).encode(page))
    flags = ("--target", target, "--maximize", "--designed", "--policy", "random", "--append")
    answer = cbo_json("suggest", log, *flags, "--encoding", page)
    label = answer["suggestions"][0]["set"][knob]
    assert label in labels and not any("Windows-1252" in warning for warning in answer["warnings"])
    assert log.read_bytes() == f"{table_in(page)}{label};PENDING\r\n".encode(page)
    study = Study(log, target=target, goal="maximize", designed=True, policy="random", encoding=page)
    assert (study.rows.used, list(study.history.pending)) == (3, [{knob: label}])


@pytest.mark.parametrize("page", PAGES)
def test_init_takes_the_encoding_and_passes_it_on(tmp_path, page):
    log, out = saved(tmp_path, table_in(page).encode(page)), tmp_path / "problem.toml"
    assert f"--encoding {page}" in cbo("init", log, "--out", out, "--encoding", page).stdout
    assert f'target = "{PAGES[page][1]}"' in out.read_text(encoding="utf-8")


def test_a_guessed_code_page_is_named(tmp_path):
    log = load_log(saved(tmp_path, "°C,Y\n1,2\n3,4\n".encode("cp1252")), Flags("Y", "maximize"))
    assert column(log, "°C") == [1, 3] and noticed(log, "Windows-1252", "--encoding")


@pytest.mark.parametrize(
    ("name", "codec", "mark"),
    [
        ("UTF8", "utf-8", "\ufeff"),
        ("utf-8-sig", "utf-8", ""),
        ("utf-16", "utf-16-be", "\ufeff"),
        ("utf-16-le", "utf-16-le", "\ufeff"),
        ("utf-32", "utf-32-le", "\ufeff"),
    ],
)
def test_naming_an_encoding_neither_adds_nor_repeats_a_mark(tmp_path, name, codec, mark):
    log, spec = saved(tmp_path, f"{mark}x,Y\n1,2\n".encode(codec)), Flags("Y", "maximize", ("x=0:9",), True)
    with appending(log, spec, name) as writer:
        writer.add_measurement({"x": 3}, {"Y": 4})
    assert log.read_bytes() == f"{mark}x,Y\n1,2\n3,4\n".encode(codec)
    assert column(load_log(log, spec, encoding=name), "x") == [1, 3]


def test_optimize_starts_and_resumes_a_log_in_the_named_encoding(tmp_path):
    log = tmp_path / "log.csv"
    flags = ("--system", "toy", "--trials", 0, "--policy", "random", "--log", log, "--encoding", "utf-16")
    cbo_json("optimize", *flags, "--observations", 2)
    assert cbo_json("optimize", *flags, "--observations", 3)["resumed_from"] == 2
    text = log.read_bytes().decode("utf-16-le")
    assert (text.index("\ufeff"), text.count("\ufeff"), text.count("\n")) == (0, 1, 4)


@pytest.mark.parametrize(
    ("name", "message"),
    [("klingon", "'klingon' is not a text"), ("base64", "not a text"), ("utf-8", "line 3: not utf-8 text")],
)
def test_a_wrong_name_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load_log(saved(tmp_path, b"x,Y\n1,2\n\xe9,3\n"), Flags("Y", "maximize"), encoding=name)


@pytest.mark.parametrize("page", PAGES)
def test_an_unnamed_code_page_points_to_the_flag(tmp_path, page):
    with pytest.raises(InputError, match="--encoding"):
        load_log(saved(tmp_path, table_in(page).encode(page)), Flags(PAGES[page][1], "maximize"))
