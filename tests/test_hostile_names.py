"""Whatever a job calls its functions, files, threads and events, it stays text in every format."""

import csv
import gzip
import io
import json
import re
import unicodedata
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import reports
import slr
from reports import FORMATS, HOSTILE_TEXTS
from slr import Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", 'a",=1', "a;=1"]
NAMES = [*HOSTILE_TEXTS, *FORMULAS]
EVENT = "".join(HOSTILE_TEXTS)


def job():
    writer = reports.hostile_job()
    for name in FORMULAS:
        writer.sample(0, [Frame(name, name, 1, 1, name)], {"tid": 1}, count=2)
    for name in NAMES:
        frame = Frame(name, module=name, kind=slr.NATIVE)
        writer.sample(0, [frame], {"tid": 1, "event": EVENT}, metric=1, weight=2)
    return writer


def is_inert(character):
    return unicodedata.category(character) not in ("Cc", "Zl", "Zp") and character != "\u202e"


def spelled(name):
    def spell(character):
        return f"\\x{ord(character):02x}" if character < "\xff" else f"\\u{ord(character):04x}"

    return "".join(c if is_inert(c) else spell(c) for c in name)


def in_markup(name):
    return re.sub("[\ufffe\uffff]", "\ufffd", spelled(name))


def strings_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    return set().union(*map(strings_in, value)) if isinstance(value, list) else {value}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not any(name.startswith("on") for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def check_json(text):
    assert set(NAMES) <= strings_in(json.loads(text))


def check_html(text):
    page = Page(text)
    assert "img" not in page.tags and "a" not in page.tags and "<!--" not in text
    assert not any(
        "alert(" in script for script in re.findall("<script>(.*?)</script>", text, re.DOTALL)
    )
    return page


def check_table(text):
    page = check_html(text)
    assert page.tags.count("script") == 1 and page.tags.count("tr") == len(NAMES) + 1
    assert {in_markup(name) for name in NAMES} <= set(page.texts)


def check_flamegraph(text):
    picture = ElementTree.fromstring(text)
    tags = [element.tag.split("}")[1] for element in picture.iter()]
    assert tags.count("script") == 1 and not {"a", "img"} & set(tags)
    titles = [element.text for element in picture.iter() if element.tag.endswith("title")]
    assert all(any(title.startswith(in_markup(name)) for title in titles) for name in NAMES)


def check_csv(text):
    header, *rows = csv.reader(io.StringIO(text), strict=True)
    assert {len(row) for row in rows} == {len(header)}
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for row in rows for cell in row)
    assert sorted(row[0].removeprefix("'") for row in rows) == sorted(map(spelled, NAMES))


def check_raw(text):
    stacks = reports.parse_raw(text.encode())
    assert list(stacks.values()) == [2] * len(NAMES) and ";" not in text


def check_perf_script(text):
    assert re.fullmatch(
        r"([^\s#]\S* +\d+/\d+ +[\d.]+: +\d+ \S+: \n\t *0 .+ \([^ ()]+\)\n\n)+", text
    )
    assert all(f" 0 {spelled(name).lstrip()}" in text for name in NAMES)


def check_text(text):
    assert all(spelled(name) in text for name in NAMES)


CHECKS = {
    "flamegraph": check_flamegraph,
    "raw": check_raw,
    "speedscope": check_json,
    "chrometrace": check_json,
    "html": check_html,
    "perf-script": check_perf_script,
    "text": check_text,
    "json": check_json,
    "table": check_table,
    "csv": check_csv,
}


def test_every_format_is_listed(sidelight):
    message = reports.complaint(reports.run(sidelight, "-", "-f", "?"), 2)
    assert set(re.findall(r"[a-z-]+", message.split("one of")[1])) == set(FORMATS)


@pytest.mark.parametrize("view", ["cpu", EVENT], ids=["time", "event"])
@pytest.mark.parametrize("form", FORMATS)
def test_hostile_names_stay_text(sidelight, form, view):
    data = reports.convert(sidelight, job(), "-f", form, "--view", view)
    if form == "slr":
        names = {sample.names[0] for sample in slr.parse(data).samples}
        assert {name.replace("\0", "\ufffd") for name in names} == set(NAMES)
    elif form == "pprof":
        content = gzip.decompress(data)
        assert all(slr.varint(len(n.encode())) + n.encode() in content for n in NAMES)
    else:
        text = data.decode()
        assert all(map(is_inert, set(text) - {"\n", "\t"}))
        CHECKS[form](text)


@pytest.mark.parametrize("option", ["--callers", "--callees=.", "--by=library", "--by=file"])
def test_in_trees_and_other_tables(sidelight, option):
    text = reports.convert(sidelight, job(), option, "--view", EVENT).decode()
    assert all(map(is_inert, set(text) - {"\n"})) and "数据🐍é" in text


@pytest.mark.parametrize("form", ["pprof", "speedscope"])
def test_they_come_back_from_other_formats_as_they_were(sidelight, form):
    data = reports.convert(sidelight, job(), "-f", form)
    done = reports.run(sidelight, "-", "-f", "slr", input=data)
    assert {sample.names[0] for sample in slr.parse(done.stdout).samples} == set(NAMES)
